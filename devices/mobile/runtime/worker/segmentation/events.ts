/** From one person's probabilities to the events of their holds. */

import type { HoldEvent, Segment } from "../../types.js";
import type { Costs } from "../formats/bundle.js";
import { getLast, range, sum } from "../math.js";
import { withTimes } from "../types.js";
import { type Run, StreamingViterbi } from "./streaming.js";

const ROUNDING_S = 1e-6;

export function isLongEnough({ duration }: Segment, minHoldS: number): boolean {
  return duration > 0 && duration >= minHoldS - ROUNDING_S;
}

/** A hold starts as soon as the best path has it, and ends once its end is certain. */
export class SegmentEventEmitter {
  current?: Segment; // the provisional hold, up to the last observation
  private readonly viterbi: StreamingViterbi;
  private committed: Run[] = []; // the last certain run, whose end is not
  private readonly started = new Map<Run, Segment>();

  constructor(
    private readonly labels: readonly string[],
    costs: Costs,
    private readonly track = 0,
  ) {
    this.viterbi = new StreamingViterbi(labels.length, costs);
  }

  /** The start of the earliest hold that has neither ended nor been withdrawn. */
  get openSinceS(): number {
    return Math.min(...[...this.started.keys()].map((run) => run.startS));
  }

  /** Whether a hold is over on the best path, and its end is not yet certain. */
  get isEnding(): boolean {
    return this.started.size > (this.current ? 1 : 0);
  }

  /** Return whether an observation at this time would make an end certain, whatever it shows. */
  canFinish(timeS: number): boolean {
    if (!this.isEnding) return false;
    const certain = [...this.committed, ...this.viterbi.copy().push(timeS, range(this.labels.length).fill(1))];
    return certain.slice(0, -1).some((run) => run.label);
  }

  push(timeS: number, probabilities: Float32Array): HoldEvent[] {
    this.committed.push(...this.viterbi.push(timeS, [...probabilities]));
    const runs = [...this.committed, ...this.viterbi.provisional];
    const events = this.emitEvents(runs, this.committed.length - 1, timeS);
    this.committed = this.committed.slice(-1);
    this.current = this.started.get(getLast(runs));
    return events;
  }

  /** Take the best path as final, up to `endS`. */
  close(endS: number): HoldEvent[] {
    const runs = [...this.committed, ...this.viterbi.provisional].filter((run) => run.startS < endS);
    this.current = undefined;
    return this.emitEvents(runs, runs.length, endS);
  }

  private emitEvents(runs: readonly Run[], finishedCount: number, nowS: number): HoldEvent[] {
    const events: HoldEvent[] = [];
    for (const [run, segment] of this.started) {
      if (runs.includes(run)) continue;
      this.started.delete(run);
      events.push({ kind: "withdraw", segment });
    }
    for (const [index, run] of runs.entries()) {
      if (!run.label) continue;
      const after = runs.at(index + 1) ?? { startS: nowS, massBefore: this.viterbi.mass };
      const mass = after.massBefore.map((total, label) => total - run.massBefore[label]);
      const confidence = mass[run.label] / Math.max(sum(mass), ROUNDING_S);
      const fields = { label: this.labels[run.label], confidence, track: this.track, variant: null };
      const segment = withTimes(fields, run.startS, after.startS);
      if (!this.started.has(run)) events.push({ kind: "start", segment });
      this.started.set(run, segment);
      if (index < finishedCount) {
        this.started.delete(run);
        events.push({ kind: "end", segment });
      }
    }
    return events;
  }
}
