/** The scores of the Viterbi segmenter. */

import type { Costs } from "../formats/bundle.js";
import { sum } from "../math.js";

const MIN_PROBABILITY = 1e-12;

/** Return each label's score per second. */
export function computeEvidence(probabilities: readonly number[], { whichWeight, noneCap, skillCap }: Costs): number[] {
  const [none, ...skills] = probabilities.map((value) => (value > MIN_PROBABILITY ? value : MIN_PROBABILITY));
  const [noneScore, anyScore] = [Math.log(none), (1 - whichWeight) * Math.log(sum(skills))];
  const best = Math.max(noneScore, anyScore + whichWeight * Math.log(Math.max(...skills)));
  const skillScores = skills.map((value) => Math.max(anyScore - best + whichWeight * Math.log(value), -skillCap));
  return [Math.max(noneScore - best, -noneCap), ...skillScores];
}
