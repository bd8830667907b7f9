/** The small values that pass between the pipeline's stages. */

import { type Flaw, PoseClockError, type Segment } from "../types.js";
import { type Box, clamp, type Point, type Size } from "./math.js";

/** `landmarks` has x, y and depth in pixels of the upright image, and visibility, for each of the 33 joints. */
export interface Pose {
  readonly timeS: number;
  readonly landmarks: Float32Array;
}

/** The classifier's output for one person at one time. `label` is the index of the likeliest label; 0 is `none`. */
export interface Observation {
  readonly track: number;
  readonly timeS: number;
  readonly pose: Pose | null;
  readonly probabilities: Float32Array;
  readonly label: number;
  readonly flaw: Flaw | null;
  readonly restProbability: number;
  readonly isFar: boolean;
  readonly hasStopped?: boolean;
}

export type SeenObservation = Observation & { readonly pose: Pose };

export function getJoint({ landmarks }: Pose, index: number): Point {
  return [landmarks[4 * index], landmarks[4 * index + 1]];
}

/** Return the observations from `startS` to `endS`, both included. */
export function selectObservations(seen: readonly SeenObservation[], startS: number, endS: number): SeenObservation[] {
  return seen.filter(({ timeS }) => startS <= timeS && timeS <= endS);
}

export function withTimes(hold: Omit<Segment, "start" | "end" | "duration">, start: number, end: number): Segment {
  return { ...hold, start, end, duration: end - start };
}

/** A rectangle, in fractions of the upright image. */
export class Zone {
  constructor(readonly box: Box = [0, 0, 1, 1]) {
    const [x0, y0, x1, y1] = box;
    if (!(0 <= x0 && x0 < x1 && x1 <= 1 && 0 <= y0 && y0 < y1 && y1 <= 1)) {
      throw new PoseClockError(`zone must be [x0, y0, x1, y1] from 0 to 1, x0 < x1 and y0 < y1, got ${String(box)}`);
    }
  }

  getBoxPx([width, height]: Size): Box {
    const [x0, y0, x1, y1] = this.box;
    return [x0 * width, y0 * height, x1 * width, y1 * height];
  }

  /** A point outside the image counts as on its border. */
  contains(point: Point, sizeWh: Size, marginPx: number): boolean {
    const [x, y] = point.map((px, axis) => clamp(px, 0, sizeWh[axis]));
    const [x0, y0, x1, y1] = this.getBoxPx(sizeWh);
    return Math.max(x0 - x, x - x1, y0 - y, y - y1) <= marginPx;
  }
}
