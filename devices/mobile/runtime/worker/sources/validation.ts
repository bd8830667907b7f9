/** Checks on what a caller pushes into a stream, for mistakes that would otherwise give wrong holds silently. */

import { PoseClockError } from "../../types.js";

const STEP_COUNT = 20;
const MIN_MILLISECOND_STEP = 4; // 240 fps
const MAX_STEP_RATIO = 4; // frames arrive evenly

/** Refuses times that advance evenly by several units for each frame, as milliseconds or microseconds do. */
export class TimeUnitValidator {
  private readonly steps: number[] = [];

  checkStep(step: number): void {
    if (this.steps.push(step) > STEP_COUNT) this.steps.shift();
    const shortest = Math.min(...this.steps);
    const isEven = this.steps.length === STEP_COUNT && Math.max(...this.steps) < MAX_STEP_RATIO * shortest;
    if (!isEven || shortest < MIN_MILLISECOND_STEP) return;
    const cause = `it advances by about ${Math.round(step)} for each frame`;
    throw new PoseClockError(`time must be in seconds, but ${cause}; divide milliseconds by 1000`);
  }
}
