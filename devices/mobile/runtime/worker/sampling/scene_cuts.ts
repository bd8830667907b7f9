/** Scene cut detection. */

import { MOTION_CONFIG as config } from "../config.js";
import type { Frame } from "../sources/frame.js";
import type { MotionEstimator } from "./motion.js";

/** A cut is a large change that leaves two frames uncorrelated. A change of brightness alone is no cut. */
export class SceneCutDetector {
  private peakDifference?: number; // the largest recent difference, decaying

  constructor(private readonly motion: MotionEstimator) {}

  isCut(before: Frame, after: Frame): boolean {
    if (before.sizeWh.join() !== after.sizeWh.join()) return true;
    const difference = this.motion.measureDifference(before.thumbnail, after);
    const peak = this.peakDifference ?? difference;
    this.peakDifference = Math.max(difference, peak * 0.5 ** ((after.timeS - before.timeS) / config.peakHalfLifeS));
    if (difference < config.minCutDifference) return false;
    const isSudden = difference > config.suddenChangeRatio * peak;
    const maxCorrelation = isSudden ? config.maxSuddenCutCorrelation : config.maxCutCorrelation;
    return this.motion.measureCorrelation(before.thumbnail, after) < maxCorrelation;
  }
}
