/** Whether the camera shows enough of the athlete. */

import { NO_PERSON_WARNING, EMPTY_ZONE_WARNING, CROPPED_LEGS_WARNING } from "../constants.js";
import type { Observation, Zone } from "../types.js";

const MIN_CROPPED_S = 1; // for a warning; or half the time in view, if that is less

/** Measures how long somebody was in view, and for how much of that nobody's legs were. */
export class FramingMonitor {
  private seenS = 0;
  private croppedS = 0;
  private timeS = -1e-3;

  addObservations(timeS: number, observations: readonly Observation[]): void {
    const seen = observations.filter(({ pose }) => pose);
    const stepS = seen.length ? timeS - this.timeS : 0;
    if (seen.every(({ flaw }) => flaw === "legs outside")) this.croppedS += stepS;
    [this.seenS, this.timeS] = [this.seenS + stepS, timeS];
  }

  getWarnings(zone: Zone): string[] {
    if (!this.seenS) return [zone.box.join() === "0,0,1,1" ? NO_PERSON_WARNING : EMPTY_ZONE_WARNING];
    return this.croppedS >= Math.min(MIN_CROPPED_S, this.seenS / 2) ? [CROPPED_LEGS_WARNING] : [];
  }
}
