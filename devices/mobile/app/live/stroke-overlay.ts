/** The live stroke count, which a stroke model shows instead of the clock. */

import { type PoseClock, Tally, type Update } from "../../runtime/index.js";
import { type Overlay, showOverlay } from "./hold-overlay.js";
import { PITCH_HZ, sound } from "./sound.js";

const STROKES_PER_ANNOUNCEMENT = 10;
const HIGHLIGHT_S = 0.9; // measured from a stroke's end; about 0.5 s has passed when the stroke is counted

export class StrokeOverlay implements Overlay {
  private tally: Tally;
  private hint = "";

  constructor(private readonly clock: PoseClock) {
    this.tally = new Tally(clock);
  }

  reset(): void {
    [this.tally, this.hint] = [new Tally(this.clock), "Starting"];
  }

  update({ events, people, gap }: Update): void {
    this.hint = gap ? "Paused" : people.some((person) => person.landmarks) ? "Ready" : "Step into view";
    for (const { segment } of events.filter(({ kind }) => kind === "end")) {
      if (segment.start - (this.tally.last?.end ?? 0) > this.clock.about.setRest) this.tally = new Tally(this.clock);
      this.tally.add(segment);
      if (this.tally.total % STROKES_PER_ANNOUNCEMENT) sound.beep(PITCH_HZ.tick, 0.06);
      else sound.speak(String(this.tally.total));
    }
  }

  draw(nowS: number): void {
    const { last, total, text } = this.tally;
    const state = !last ? "waiting" : nowS - last.end < HIGHLIGHT_S ? "holding" : "done";
    showOverlay(state, last ? `Last: ${this.clock.name(last.label).toLowerCase()}` : this.hint, String(total), text);
  }
}
