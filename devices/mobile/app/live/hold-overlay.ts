/** The live clock and its sounds. It is redrawn on every animation frame, independently of the pose rate. */

import type { PoseClock, Segment, Update } from "../../runtime/index.js";
import { createElement, formatIdentifier, formatSeconds, getElement, setText } from "../common/dom.js";
import type { HistoryEntry } from "../history/store.js";
import { PITCH_HZ, sound } from "./sound.js";

const MAX_EXTRAPOLATION_S = 0.75; // how far the clock may run past the newest processed frame
const TICK_INTERVAL_S = 5;
const MAX_RECENT_COUNT = 4;
const RESULT_DISPLAY_S = 8; // how long a result takes priority over a framing hint

/** The content that the Live page draws over the video. */
export interface Overlay {
  reset(): void;
  update(update: Update): void;
  /** The page calls this before it adds `hold` to the records. */
  announce?(hold: HistoryEntry): void;
  draw(nowS: number): void;
}

export class HoldOverlay implements Overlay {
  private active?: { hold: Segment; untilS: number };
  private result?: { hold: HistoryEntry; isRecord: boolean; atS: number };
  private pendingCount = 0; // holds that have started, and have neither ended nor been withdrawn
  private hint = "";
  private tickCount = 0;

  constructor(
    private readonly clock: PoseClock,
    private readonly records: ReadonlyMap<string, HistoryEntry>,
  ) {}

  reset(): void {
    [this.active, this.result, this.pendingCount, this.hint] = [undefined, undefined, 0, "Starting"];
    getElement("recent").replaceChildren();
  }

  update({ holds, people, events, time, gap }: Update): void {
    for (const { kind } of events) this.pendingCount += kind === "start" ? 1 : -1;
    const hold = [...holds].sort((a, b) => a.start - b.start).at(0);
    if (hold && !this.active) {
      sound.beep(PITCH_HZ.start);
      this.tickCount = Math.floor(hold.duration / TICK_INTERVAL_S);
    }
    this.active = hold && { hold, untilS: hold.end < time ? hold.end : time + MAX_EXTRAPOLATION_S };
    const visiblePeople = people.filter((person) => person.landmarks);
    const isCropped = visiblePeople.every((person) => person.flaw === "legs outside");
    this.hint = gap ? "Paused" : !visiblePeople.length ? "Step into view" : isCropped ? "Step back" : "";
  }

  announce(hold: HistoryEntry): void {
    const isRecord = hold.duration > (this.records.get(hold.label)?.duration ?? Infinity);
    this.result = { hold, isRecord, atS: performance.now() / 1000 };
    sound.beep(PITCH_HZ.end, 0.3);
    sound.speak(`${hold.name}, ${hold.duration.toFixed(1)} seconds${isRecord ? ". New record" : ""}`);
    const recent = getElement("recent");
    recent.prepend(
      createElement(
        "li",
        { className: isRecord ? "record" : "" },
        `${hold.name} `,
        createElement("b", {}, formatSeconds(hold.duration)),
      ),
    );
    recent.children.item(MAX_RECENT_COUNT)?.remove();
  }

  draw(nowS: number): void {
    const { active, result, hint } = this;
    if (active) {
      const { hold, untilS } = active;
      const heldS = Math.max(Math.min(nowS, untilS) - hold.start, 0);
      if (heldS >= TICK_INTERVAL_S * (this.tickCount + 1)) {
        this.tickCount = Math.floor(heldS / TICK_INTERVAL_S);
        sound.beep(PITCH_HZ.tick, 0.08);
      }
      showOverlay("holding", this.clock.name(hold.label), heldS.toFixed(1), this.formatRecord(hold.label));
    } else if (this.pendingCount) getElement("stage").dataset.state = "ending";
    else if (result && !(hint && nowS - result.atS > RESULT_DISPLAY_S)) {
      const { hold, isRecord } = result;
      const note = [formatIdentifier(hold.variant), isRecord ? "New record" : this.formatRecord(hold.label)];
      showOverlay(isRecord ? "record" : "done", hold.name, hold.duration.toFixed(1), note.filter(Boolean).join(" · "));
    } else
      showOverlay("waiting", hint || "Ready", "0.0", hint === "Step back" ? "Your legs must be in the picture" : "");
  }

  private formatRecord(label: string): string {
    const record = this.records.get(label);
    return record ? `Record ${formatSeconds(record.duration)}` : "";
  }
}

export function showOverlay(state: string, title: string, value: string, note: string): void {
  const stage = getElement("stage");
  if (stage.dataset.state !== state) stage.dataset.state = state;
  setText(getElement("skill"), title);
  setText(getElement("clock"), value);
  setText(getElement("best"), note);
}
