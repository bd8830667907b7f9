/** What the tracker needs of a pose model. */

import { LANDMARK_COUNT } from "../constants.js";
import { type Box, measureDistance, type Point, range } from "../math.js";
import type { Frame } from "../sources/frame.js";
import type { Affine } from "../sources/resampling.js";
import { getJoint, type Pose } from "../types.js";

const SIDE_PER_RADIUS = 2.5; // BlazePose's margin around the circle that contains the body
const BOX_MARGIN = 0.05; // in ROI sides; how far the body extends past its landmarks

/** A square of the image, rotated clockwise by `angleRad`. */
export class Roi {
  constructor(
    readonly xPx: number,
    readonly yPx: number,
    readonly sidePx: number,
    readonly angleRad = 0,
  ) {}

  /** Return the ROI of a body, from its mid-hip and the point above its head. */
  static fromKeypoints([x, y]: Point, top: Point): Roi {
    const sidePx = Math.max(SIDE_PER_RADIUS * measureDistance([x, y], top), 1);
    return new Roi(x, y, sidePx, Math.atan2(top[0] - x, y - top[1]));
  }

  get centre(): Point {
    return [this.xPx, this.yPx];
  }

  /** The map from the ROI's unit square to the image. */
  get toImage(): Affine {
    const [cos, sin] = [this.sidePx * Math.cos(this.angleRad), this.sidePx * Math.sin(this.angleRad)];
    return [cos, -sin, this.xPx - (cos - sin) / 2, sin, cos, this.yPx - (sin + cos) / 2];
  }

  toImageCoordinates([x, y]: Point): Point {
    const [a, b, c, d, e, f] = this.toImage;
    return [a * x + b * y + c, d * x + e * y + f];
  }

  /** Return the larger of the distances between the two ROIs' hips and between their heads, in ROI sides. */
  measureDistance(other: Roi): number {
    const [top, otherTop] = [this, other].map((roi) => roi.toImageCoordinates([0.5, 0.5 - 1 / SIDE_PER_RADIUS]));
    const distancePx = Math.max(measureDistance(this.centre, other.centre), measureDistance(top, otherTop));
    return distancePx / Math.max(this.sidePx, other.sidePx);
  }

  interpolate(other: Roi, fraction: number): Roi {
    const turns = (other.angleRad - this.angleRad) / (2 * Math.PI);
    const blend = (key: "xPx" | "yPx" | "sidePx") => this[key] + fraction * (other[key] - this[key]);
    const angleRad = this.angleRad + fraction * 2 * Math.PI * (turns - Math.round(turns));
    return new Roi(blend("xPx"), blend("yPx"), blend("sidePx"), angleRad);
  }
}

/** A pose, the ROI for the same person's next pose, and the model's confidence in the joints. */
export interface PoseEstimate {
  readonly pose: Pose;
  readonly roi: Roi;
  readonly quality: number;
  readonly box: Box; // contains the whole body
  readonly isConverged?: boolean;
  readonly isCached?: boolean;
}

export function createEstimate(pose: Pose, roi: Roi, quality: number): PoseEstimate {
  const margin = BOX_MARGIN * roi.sidePx;
  const [xs, ys] = [0, 1].map((axis) => range(LANDMARK_COUNT).map((index) => getJoint(pose, index)[axis]));
  const [x0, y0, x1, y1] = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  return { pose, roi, quality, box: [x0 - margin, y0 - margin, x1 + margin, y1 + margin] };
}

export interface PoseBackend {
  /** Return the ROIs of the people in `roi`, likeliest first. */
  detect(frame: Frame, roi: Roi): Promise<Roi[]>;
  /** Return the pose of the person who fills `roi`, if there is one. */
  estimate(frame: Frame, roi: Roi): Promise<PoseEstimate | null>;
}

/** Return a back end in which each run of a model takes at least 1 / `rate` seconds. */
export function throttleBackend(backend: PoseBackend, rate?: number): PoseBackend {
  if (!rate) return backend;
  const wait = () => new Promise((resolve) => setTimeout(resolve, 1000 / rate));
  return {
    detect: async (frame, roi) => (await Promise.all([wait(), backend.detect(frame, roi)]))[1],
    estimate: async (frame, roi) => (await Promise.all([wait(), backend.estimate(frame, roi)]))[1],
  };
}
