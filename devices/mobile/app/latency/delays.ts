/** Measure how long an athlete waits for the clock to start and for the final time, as `poseclock bench` does. */

import type { Segment, Update } from "../../runtime/index.js";

export type Span = Pick<Segment, "label" | "start" | "end">;

export interface Delay {
  label: string;
  start_s: number;
  clock_s: number | null;
  final_s: number | null;
}

/** Records what a live display would show, and when. */
export class DisplayRecorder {
  private readonly finished: (Span & { eventS: number | null })[] = [];
  private readonly clockIntervals: Span[] = []; // each continuous interval in which one track's label was shown
  private activeIntervals = new Map<string, Span>();

  /** `eventS` is the time of the update's events, or null if they were emitted only because the footage stopped. */
  recordUpdate(nowS: number, { holds, events }: Update, eventS: number | null): void {
    const previousIntervals = this.activeIntervals;
    this.activeIntervals = new Map();
    for (const { track, label } of holds) {
      const key = `${track} ${label}`;
      const interval = previousIntervals.get(key) ?? { label, start: nowS, end: nowS };
      if (!previousIntervals.has(key)) this.clockIntervals.push(interval);
      this.activeIntervals.set(key, Object.assign(interval, { end: nowS }));
    }
    for (const { kind, segment } of events) if (kind === "end") this.finished.push({ ...segment, eventS });
  }

  /** Return the delays of each hold in `truth`, whose times count from `originS`, or else of each finished hold. */
  computeDelays(truth: Span[] | null, originS: number): Delay[] {
    const holds = truth?.map(({ label, start, end }) => ({ label, start: originS + start, end: originS + end }));
    return (holds ?? this.finished).map((hold) => {
      const final = findBestMatch(hold, this.finished);
      const interval = final && findBestMatch(final, this.clockIntervals);
      return {
        label: hold.label,
        start_s: hold.start - originS,
        clock_s: interval ? interval.start - hold.start : null,
        final_s: final?.eventS ? final.eventS - hold.end : null,
      };
    });
  }
}

function findBestMatch<Candidate extends Span>(hold: Span, candidates: Candidate[]): Candidate | undefined {
  const getOverlapS = (other: Span) => Math.min(hold.end, other.end) - Math.max(hold.start, other.start);
  const overlapping = candidates.filter((other) => other.label === hold.label && getOverlapS(other) >= 0);
  return overlapping.sort((a, b) => getOverlapS(b) - getOverlapS(a)).at(0);
}
