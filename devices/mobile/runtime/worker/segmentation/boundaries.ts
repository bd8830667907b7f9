/** Boundary refinement: when a finished hold really started and ended. */

import type { Segment } from "../../types.js";
import { type Classifier, PoseHistory } from "../classification/classifier.js";
import { SEGMENTER_CONFIG as config } from "../config.js";
import type { Costs } from "../formats/bundle.js";
import { argmax, getLast, range, sum } from "../math.js";
import { type SeenObservation, selectObservations } from "../types.js";

/** Return when the log-odds of a skill stepped up to near their median over the hold's opening. */
export async function refineStartS(hold: Segment, seen: SeenObservation[], model: Classifier, earliestS: number) {
  const [toleranceNats, endS] = [model.bundle.costs.settleNats, Math.min(hold.end, hold.start + config.openingS)];
  const context = selectObservations(seen, hold.start - config.contextS, Math.min(hold.end, endS + config.contextS));
  const valid = context.filter(({ flaw }) => !flaw);
  if (!valid.length || toleranceNats === Infinity) return hold.start;
  const firstS = Math.min(hold.start, Math.max(hold.start - config.maxStartAdvanceS, valid[0].timeS, earliestS));
  const stepS = firstS + config.startResolutionS - firstS; // rounded as in `np.arange`, since a moved start is an event
  const gridS = range(Math.ceil((endS + stepS / 2 - firstS) / stepS)).map((index) => firstS + index * stepS);
  const known = await computeLogOdds(valid, model);
  const odds = gridS.map((timeS) => {
    const next = valid.findIndex((observation) => observation.timeS > timeS);
    if (next <= 0) return next ? getLast(known) : known[0];
    const fraction = (timeS - valid[next - 1].timeS) / (valid[next].timeS - valid[next - 1].timeS);
    return known[next - 1] + fraction * (known[next] - known[next - 1]);
  });
  const sorted = Float64Array.from(odds).sort();
  const median = (sorted[(odds.length - 1) >> 1] + sorted[odds.length >> 1]) / 2;
  const losses = [0];
  for (const value of odds.slice(0, odds.length >> 1)) {
    losses.push(getLast(losses) - Math.max(value - median + toleranceNats, -toleranceNats));
  }
  const stop = valid.find(({ hasStopped, label, timeS }) => hasStopped && label && timeS >= hold.start);
  return Math.min(gridS[argmax(losses)], stop?.timeS ?? Infinity);
}

/** Return a time between the hold's last observation and the first after it, where the best path leaves. */
export function refineEndS({ start, end }: Segment, seen: SeenObservation[], costs: Costs): number {
  const during = selectObservations(seen, start, end);
  const [before, after] = during.slice(-2);
  if (during.length < 2 || after.timeS !== end || after.label || costs.settleNats === Infinity) return end;
  const fraction = Math.max(0, 1.5 - before.probabilities[0] - after.probabilities[0]);
  return Math.min(end, before.timeS + fraction * (end - before.timeS) + config.frameIntervalS / 2);
}

/** Return each observation's log-odds of a skill, averaged over its past, its future and rest. */
async function computeLogOdds(observations: SeenObservation[], model: Classifier): Promise<number[]> {
  const [future, floor, odds] = [new PoseHistory(model.bundle), config.probabilityFloor, [] as number[]];
  for (const { pose, probabilities } of [...observations].reverse()) {
    const reversedPose = { ...pose, timeS: -pose.timeS };
    const [withFuture] = await model.predict(future.buildWindow(reversedPose));
    const [atRest] = await model.predict(model.buildRestWindow(pose));
    const logOdds = [probabilities[0], withFuture, atRest].map((none) => Math.log((1 - none + floor) / (none + floor)));
    odds.push(sum(logOdds.map((value, index) => value * config.contextWeights[index])));
    future.add(reversedPose);
  }
  return odds.reverse();
}
