/** The Video page analyzes a file and shows its holds on a timeline. */

import { type Analysis, type Person, type PoseClock, type Segment, Tally } from "../../runtime/index.js";
import {
  createElement,
  formatIdentifier,
  formatSeconds,
  getElement,
  getErrorMessage,
  setNotice,
} from "../common/dom.js";
import { setWakeLock } from "../common/platform.js";
import { drawPeople } from "../common/skeleton.js";
import { createEntry, type HistoryStore } from "../history/store.js";

const MAX_POSE_AGE_S = 1; // an older observation is not drawn
const MAX_INTERPOLATION_GAP_S = 0.45; // observations that are further apart are not interpolated

/** Attach the page's handlers, and return the callback for leaving the page. */
export function setUpVideoPage(clock: PoseClock, store: HistoryStore): () => void {
  const [input, player] = [getElement("file", "input"), getElement("player", "video")];
  const [cursor, help] = [createElement("i", {}), getElement("video-help")];
  const isStrokeModel = clock.about.kind === "strokes";
  const helpText = help.textContent;
  let updateKeepButton: (() => void) | undefined;
  let controller: AbortController | undefined;
  let currentAnalysis: Analysis | undefined;

  async function analyzeFile(file: File): Promise<void> {
    const progress = getElement("analysed", "progress");
    const { signal } = (controller = new AbortController());
    setNotice("video");
    currentAnalysis = undefined;
    help.textContent = helpText;
    player.pause();
    progress.value = 0;
    setBusy(true);
    try {
      const onProgress = (fraction: number) => (progress.value = fraction);
      showAnalysis(file, await clock.analyze(file, { record: true, onProgress, signal }));
    } catch (error) {
      if (signal.aborted) help.textContent = `The analysis of ${file.name} was stopped.`;
      else setNotice("video", `${file.name}: ${getErrorMessage(error)}.`);
    }
    setBusy(false);
  }

  function setBusy(isBusy: boolean): void {
    setWakeLock("video", isBusy);
    getElement("analysing").hidden = !isBusy;
    getElement("pick").hidden = isBusy;
    getElement("review").hidden = isBusy || !currentAnalysis;
    help.hidden = !getElement("review").hidden;
  }

  function showAnalysis(file: File, analysis: Analysis): void {
    const { duration, segments, warnings } = (currentAnalysis = analysis);
    URL.revokeObjectURL(player.src);
    player.src = URL.createObjectURL(file);
    if (segments.length) player.currentTime = segments[0].end - segments[0].duration / 8;
    if (warnings.length) setNotice("video", `${file.name}: ${warnings.join("; ")}.`);
    getElement("clip").textContent = file.name;
    getElement("length").textContent = formatSeconds(duration);
    const bars = segments.map((hold) => {
      const bar = createElement(
        "b",
        {},
        hold.duration / duration > 0.08 && !isStrokeModel ? hold.duration.toFixed(1) : "",
      );
      Object.assign(bar.style, {
        left: formatPercent(hold.start / duration),
        width: formatPercent(hold.duration / duration),
      });
      return bar;
    });
    getElement("timeline").replaceChildren(...bars, cursor);
    getElement("found").replaceChildren(
      ...(segments.length ? segments.map(createRow) : [createElement("li", {}, `No ${clock.about.kind} were found.`)]),
    );
    const tally = new Tally(clock, isStrokeModel ? segments : []);
    getElement("tally").hidden = !tally.total;
    getElement("tally").replaceChildren(createElement("b", {}, String(tally.total)), tally.text);

    // The ids do not depend on the file's name or date, which a gallery may generate anew each time it is picked.
    const holds = segments.map((hold) => {
      const id = [file.size, duration, hold.start, hold.track].join();
      const at = file.lastModified - 1000 * (duration - hold.start);
      return createEntry(hold, clock, { id, at, source: "video" });
    });
    const keepButton = getElement("keep", "button");
    updateKeepButton = () => {
      keepButton.disabled = holds.every(({ id }) => store.has(id));
      keepButton.textContent = keepButton.disabled ? "In your history" : "Add to your history";
    };
    keepButton.hidden = !holds.length;
    keepButton.onclick = () => void store.add(holds).then(updateKeepButton);
    updateKeepButton();
  }

  function createRow(hold: Segment, index: number): HTMLElement {
    const details = [`${hold.start.toFixed(1)} to ${formatSeconds(hold.end)}`, formatIdentifier(hold.variant)].filter(
      Boolean,
    );
    const playButton = createElement(
      "button",
      { className: "play grow clipped" },
      clock.name(hold.label),
      createElement("small", {}, details.join(" · ")),
    );
    playButton.onclick = () => {
      player.currentTime = hold.start;
      player.scrollIntoView({ block: "nearest", behavior: "smooth" });
      player.play().catch(() => undefined); // it rejects if the video is paused before playback starts
    };
    return createElement(
      "li",
      {},
      playButton,
      createElement("span", { className: "time" }, isStrokeModel ? String(index + 1) : formatSeconds(hold.duration)),
    );
  }

  function trackPlayback(): void {
    player.requestVideoFrameCallback(trackPlayback);
    if (!currentAnalysis) return;
    cursor.style.left = formatPercent(player.currentTime / currentAnalysis.duration);
    drawPeople(
      getElement("player-bones", "canvas"),
      player,
      clock,
      interpolatePeople(currentAnalysis.people, player.currentTime),
    );
  }

  trackPlayback();
  addEventListener("hashchange", () => updateKeepButton?.());
  getElement("pick").onclick = () => {
    input.click();
  };
  input.onchange = () => {
    const file = input.files?.item(0);
    if (file) void analyzeFile(file);
    input.value = "";
  };
  getElement("cancel").onclick = () => controller?.abort();
  getElement("timeline").onclick = ({ clientX }) => {
    const { left, width } = getElement("timeline").getBoundingClientRect();
    player.currentTime = ((clientX - left) / width) * (currentAnalysis?.duration ?? 0);
  };
  // The worker runs one job at a time, so an analysis must stop before the camera or a measurement can start.
  for (const id of ["start", "measure"]) getElement(id).addEventListener("click", () => controller?.abort());
  return () => {
    player.pause();
  };
}

function formatPercent(fraction: number): string {
  return `${100 * fraction}%`;
}

function interpolatePeople(observations: Person[], timeS: number): Person[] {
  const nearby = observations.filter((observation) => Math.abs(observation.time - timeS) < MAX_POSE_AGE_S);
  const latest = new Map(
    nearby.filter((observation) => observation.time <= timeS).map((observation) => [observation.track, observation]),
  );
  return [...latest.values()].map((observation) => {
    const next = nearby.find((other) => other.track === observation.track && other.time > timeS);
    const [from, to] = [observation.landmarks, next?.landmarks];
    if (!next || !from || !to || next.time - observation.time > MAX_INTERPOLATION_GAP_S) return observation;
    const fraction = (timeS - observation.time) / (next.time - observation.time);
    return { ...observation, landmarks: from.map((value, index) => value + fraction * (to[index] - value)) };
  });
}
