/** Counting strokes, and their tempo. */

import type { PoseClock } from "./index.js";
import type { Segment } from "./types.js";

export class Tally {
  /** By label. */
  readonly counts = new Map<string, number>();
  total = 0;
  last?: Segment;
  readonly #clock: PoseClock;
  readonly #recentS = new Map<number, number>(); // by track
  #intervals = 0;
  #playedS = 0;

  constructor(clock: PoseClock, strokes: Segment[] = []) {
    this.#clock = clock;
    for (const stroke of strokes) this.add(stroke);
  }

  /** One player's strokes per minute of rallying. */
  get perMinute(): number | null {
    return this.#playedS > 0 ? (60 * this.#intervals) / this.#playedS : null;
  }

  /** A summary such as "4 backhand · 8 forehand · 58 a minute", which wraps only at the dots. */
  get text(): string {
    const kinds = [...this.counts].sort().map(([label, count]) => `${count} ${this.#clock.name(label).toLowerCase()}`);
    const parts = [...kinds, ...(this.perMinute ? [`${Math.round(this.perMinute)} a minute`] : [])];
    return parts.map((part) => part.replaceAll(" ", "\u00a0")).join(" · ");
  }

  /** A stroke that is not later than its track's previous one is counted, and adds no interval to the tempo. */
  add(stroke: Segment): void {
    const middleS = (stroke.start + stroke.end) / 2;
    for (const [track, timeS] of this.#recentS) {
      if (!(Math.abs(middleS - timeS) <= this.#clock.about.rallyRest)) this.#recentS.delete(track);
    }
    const intervalS = middleS - (this.#recentS.get(stroke.track) ?? middleS);
    if (intervalS > 0) {
      this.#intervals++;
      this.#playedS += intervalS;
    }
    this.#recentS.set(stroke.track, middleS);
    this.counts.set(stroke.label, (this.counts.get(stroke.label) ?? 0) + 1);
    [this.total, this.last] = [this.total + 1, stroke];
  }
}
