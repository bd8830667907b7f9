/** Viterbi, one observation at a time. Each label has one surviving path, kept as its runs of equal labels. */

import type { Costs } from "../formats/bundle.js";
import { argmax, range } from "../math.js";
import { computeEvidence } from "./viterbi.js";

/** An interval with one label, which lasts until the next run starts. */
export interface Run {
  readonly label: number;
  readonly startS: number;
  readonly massBefore: readonly number[]; // each label's probability, integrated up to `startS`
}

type Path = readonly Run[];

/** `push` changes no list in place, so a shallow copy can be pushed to. */
export class StreamingViterbi {
  mass: readonly number[];
  provisional: Path = []; // the runs that follow the committed ones, on the best path so far
  private scores: number[];
  private evidence: readonly number[];
  private paths: Path[] = [];
  private timeS = 0;

  constructor(
    labelCount: number,
    private readonly costs: Costs,
  ) {
    this.mass = this.evidence = this.scores = range(labelCount).fill(0);
  }

  copy(): StreamingViterbi {
    return Object.assign(new StreamingViterbi(0, this.costs), this);
  }

  /** Take the next observation, and return the runs whose start has become certain. */
  push(timeS: number, probabilities: readonly number[]): Run[] {
    const { costs, mass } = this;
    const startRun = (label: number): Run => ({ label, startS: timeS, massBefore: mass });
    const stepS = this.paths.length ? timeS - this.timeS : costs.edgeStepS;
    const paths = this.paths.length ? [...this.paths] : mass.map((_, label): Path => [startRun(label)]);
    // Each observation is scored as if it were the last, and corrected when the next one comes.
    const [missingS, weightS] = [(stepS - costs.edgeStepS) / 2, (stepS + costs.edgeStepS) / 2];
    const scores = this.scores.map((score, label) => score + this.evidence[label] * missingS);
    const skill = argmax(scores, 1);
    const getTransition = (from: number, cost: number) => ({ score: scores[from] - cost, path: paths[from] });
    const toNone = getTransition(skill, costs.switchCost);
    const [fromNone, fromSkill] = [getTransition(0, costs.switchCost), getTransition(skill, costs.swapCost)];
    const toSkill = fromNone.score >= fromSkill.score ? fromNone : fromSkill;
    this.evidence = computeEvidence(probabilities, costs);
    this.evidence.forEach((evidence, label) => {
      const { score, path } = label ? toSkill : toNone;
      if (scores[label] < score) [scores[label], paths[label]] = [score, [...path, startRun(label)]];
      scores[label] += evidence * weightS;
    });
    this.mass = mass.map((before, label) => before + probabilities[label] * stepS);
    [this.scores, this.paths, this.timeS] = [scores, paths, timeS];
    return this.commit(timeS - costs.maxLagS);
  }

  private commit(deadlineS: number): Run[] {
    const committed: Run[] = [];
    const best = argmax(this.scores);
    const isOverdue = (run?: Run) => run !== undefined && run.startS < deadlineS;
    for (;;) {
      const { paths } = this;
      this.provisional = paths[best];
      const first = paths[best].at(0);
      let isShared = true;
      for (const [label, path] of paths.entries()) {
        if (path.at(0) === first) continue;
        if (isOverdue(first) || isOverdue(path.at(0))) {
          this.scores[label] = -Infinity; // it branches off the best path again at the next step
          paths[label] = paths[best];
        } else isShared = false;
      }
      if (!first || !isShared) return committed;
      committed.push(first);
      this.paths = paths.map((path) => path.slice(1));
    }
  }
}
