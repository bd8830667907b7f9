/** The Live page runs the camera and stores each finished hold. */

import type { PoseClock, Segment, Update } from "../../runtime/index.js";
import { getElement, getErrorMessage, setNotice } from "../common/dom.js";
import { readLocalValue, writeLocalValue } from "../common/local-storage.js";
import { setWakeLock } from "../common/platform.js";
import { drawPeople } from "../common/skeleton.js";
import { createEntry, type HistoryEntry, type HistoryStore } from "../history/store.js";
import { HoldOverlay, type Overlay } from "./hold-overlay.js";
import { LagMonitor } from "./lag-monitor.js";
import { sound } from "./sound.js";
import { StrokeOverlay } from "./stroke-overlay.js";

const CAMERA_ERROR_MESSAGES: Record<string, string | undefined> = {
  NotAllowedError: "The camera was refused. Allow it in this app's or this site's settings, and start again.",
  NotFoundError: "No camera was found. You can still time a recording under Video.",
  NotReadableError: "The camera cannot be opened. Close any other app that uses it, and start again.",
};
const GAP_MESSAGES = {
  hidden: "Timing stopped while the app was in the background. A hold under way ended there.",
  stalled: "The camera stopped sending pictures. A hold under way ended there.",
};
const TOO_SLOW_MESSAGE = "This phone is too slow to do this well live. Record a video, and open it under Video.";

/** Attach the page's handlers, and return the callback for leaving the page. */
export function setUpLivePage(clock: PoseClock, store: HistoryStore): () => void {
  const video = getElement("camera", "video");
  const overlay: Overlay =
    clock.about.kind === "strokes" ? new StrokeOverlay(clock) : new HoldOverlay(clock, store.records);
  let facingMode = readLocalValue("facing") ?? "user";
  let lagMonitor = new LagMonitor();
  let isCameraEnabled = false;
  let stopWatching: (() => Promise<void>) | undefined;
  let cameraQueue = Promise.resolve();
  let animationFrameId = 0;
  let activeHolds: Segment[] = [];

  function toEntry(hold: Segment): HistoryEntry {
    const at = Date.now() - performance.now() + 1000 * hold.start;
    return createEntry(hold, clock, { id: crypto.randomUUID(), at, source: "camera" });
  }

  function onUpdate(update: Update): void {
    const nowS = performance.now() / 1000;
    activeHolds = update.holds;
    overlay.update(update);
    drawPeople(getElement("bones", "canvas"), video, clock, update.people);
    for (const { segment } of update.events.filter(({ kind }) => kind === "end")) {
      const hold = toEntry(segment);
      overlay.announce?.(hold);
      void store.add([hold]);
    }
    if (update.gap) setNotice("gap", GAP_MESSAGES[update.gap]);
    else if (update.holds.length) setNotice("gap");
    if (!update.gap && lagMonitor.recordFrame(update.time, nowS))
      setNotice("slow", lagMonitor.isSlow ? TOO_SLOW_MESSAGE : undefined);
  }

  function drawOverlay(nowMs: number): void {
    overlay.draw(nowMs / 1000);
    animationFrameId = requestAnimationFrame(drawOverlay);
  }

  async function openCamera(): Promise<void> {
    const constraints = { facingMode, width: { ideal: 960 }, height: { ideal: 540 }, frameRate: { ideal: 30 } };
    const stream = (video.srcObject = await navigator.mediaDevices.getUserMedia({ video: constraints }));
    const [track] = stream.getVideoTracks();
    track.onended = () => {
      if (!document.hidden) setCameraEnabled(true);
    };
    getElement("view").classList.toggle("mirrored", (track.getSettings().facingMode ?? facingMode) === "user");
    getElement("welcome").hidden = true;
    getElement("stage").hidden = false;
    await video.play();
    lagMonitor = new LagMonitor();
    animationFrameId = requestAnimationFrame(drawOverlay);
    stopWatching = clock.watch(video, onUpdate, handleError);
  }

  async function closeCamera(): Promise<void> {
    const [stopped, stream] = [stopWatching?.(), video.srcObject as MediaStream | null];
    cancelAnimationFrame(animationFrameId);
    await stopped?.catch(reportError);
    overlay.draw(performance.now() / 1000);
    for (const track of stream?.getTracks() ?? []) track.stop();
    [stopWatching, video.srcObject] = [undefined, null];
  }

  /** Queue a restart or a stop of the camera, after any earlier change. It stays off while the page is hidden. */
  function setCameraEnabled(isEnabled: boolean): void {
    isCameraEnabled = isEnabled;
    setWakeLock("live", isEnabled);
    cameraQueue = cameraQueue
      .then(async () => {
        await closeCamera();
        if (isCameraEnabled && !document.hidden) await openCamera();
        getElement("welcome").hidden = isCameraEnabled;
        getElement("stage").hidden = !isCameraEnabled;
        if (!isCameraEnabled) setNotice("slow");
      })
      .catch(handleError);
  }

  function handleError(error: unknown): void {
    const name = error instanceof DOMException ? error.name : "";
    if (document.hidden && name === "AbortError") return;
    setNotice("camera", CAMERA_ERROR_MESSAGES[name] ?? `Timing has stopped: ${getErrorMessage(error)}`);
    setCameraEnabled(false);
  }

  function updateSoundButton(): void {
    getElement("sound").textContent = sound.isOn ? "Sound on" : "Sound off";
  }

  document.addEventListener("visibilitychange", () => {
    if (!isCameraEnabled) return;
    if (document.hidden) {
      setNotice("gap", GAP_MESSAGES.hidden);
      store.saveUnfinished(activeHolds.filter((hold) => hold.duration >= clock.about.minHold).map(toEntry));
    }
    setCameraEnabled(true);
  });
  getElement("start").onclick = () => {
    setNotice("camera");
    setNotice("gap");
    sound.unlock();
    overlay.reset();
    setCameraEnabled(true);
  };
  getElement("stop").onclick = () => {
    setCameraEnabled(false);
  };
  getElement("flip").onclick = () => {
    writeLocalValue("facing", (facingMode = facingMode === "user" ? "environment" : "user"));
    setCameraEnabled(true);
  };
  getElement("sound").onclick = () => {
    sound.isOn = !sound.isOn;
    writeLocalValue("sound", sound.isOn ? "on" : "off");
    sound.unlock();
    updateSoundButton();
  };
  sound.isOn = readLocalValue("sound") !== "off";
  updateSoundButton();
  return () => {
    if (isCameraEnabled) setCameraEnabled(false);
  };
}
