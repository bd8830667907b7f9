/** Motion measurements on thumbnails. Apart from the pose models, these are the pipeline's only view of the pixels. */

import { MOTION_CONFIG as config } from "../config.js";
import { THUMBNAIL_PX } from "../constants.js";
import { type Box, mean, type Point, sum } from "../math.js";
import type { Frame } from "../sources/frame.js";
import { type Plane, resizeByArea } from "../sources/resampling.js";

/** Compares a frame with an earlier thumbnail, `reference`. Boxes and points are in the frame's pixels. */
export class MotionEstimator {
  /** Return the fraction of `box` that has changed, or 1 if the box is outside the image. */
  measureChange(reference: Plane, frame: Frame, box: Box): number {
    let changedCount = 0;
    const area = visitBox(frame, box, (index) => (changedCount += isChanged(reference, frame, index)));
    return area ? changedCount / area : 1;
  }

  /** Return how many points have no change at or next to them. */
  countStaticPoints(reference: Plane, frame: Frame, pointsPx: readonly Point[]): number {
    const reach = Math.max(...frame.sizeWh) / THUMBNAIL_PX;
    const boxes = pointsPx.map(([x, y]): Box => [x - reach, y - reach, x + reach, y + reach]);
    return boxes.filter((box) => !this.measureChange(reference, frame, box)).length;
  }

  /** Return whether a solid patch of `box` outside `excluded` has changed while the camera kept still. */
  hasOccluder(reference: Plane, frame: Frame, box: Box, excluded: readonly Box[]): boolean {
    const changed = reference.bytes.map((_, index) => isChanged(reference, frame, index));
    if (sum(changed) > config.cameraMotionFraction * changed.length) return false;
    const solid = changed.slice();
    changed.forEach((value, index) => {
      if (value) visitNeighbours(frame, index, config.occluderErosionPx, (other) => (solid[index] &= changed[other]));
    });
    for (const other of excluded) visitBox(frame, other, (index) => (solid[index] = 0));
    let solidCount = 0;
    const area = visitBox(frame, box, (index) => (solidCount += solid[index]));
    return solidCount > config.minOccluderFraction * area;
  }

  /** Return x, y, width and height of the largest changed patch in `box` and outside `excluded`. */
  findMovingPatch(reference: Plane, frame: Frame, box: Box, excluded: readonly Box[]): number[] | null {
    const [changed, dilated] = [0, 1].map(() => new Uint8Array(reference.bytes.length));
    visitBox(frame, box, (index) => (changed[index] = isChanged(reference, frame, index)));
    for (const other of excluded) visitBox(frame, other, (index) => (changed[index] = 0));
    if (sum(changed) < config.minPatchAreaPx) return null;
    changed.forEach((value, index) => {
      if (value) visitNeighbours(frame, index, config.patchDilationPx, (other) => (dilated[other] = 1));
    });
    let largest: number[] = [];
    for (let seed = dilated.indexOf(1); seed >= 0; seed = dilated.indexOf(1, seed)) {
      const patch = [seed]; // a flood fill, which clears each pixel that it adds
      dilated[seed] = 0;
      for (const index of patch) {
        visitNeighbours(frame, index, 3, (other) => {
          if (dilated[other]) patch.push(other);
          dilated[other] = 0;
        });
      }
      if (patch.length > largest.length) largest = patch;
    }
    const { width } = reference;
    const [xs, ys] = [largest.map((index) => index % width), largest.map((index) => Math.floor(index / width))];
    const [x, y, scale] = [Math.min(...xs), Math.min(...ys), Math.max(...frame.sizeWh) / THUMBNAIL_PX];
    return [x, y, Math.max(...xs) + 1 - x, Math.max(...ys) + 1 - y].map((px) => px * scale);
  }

  /** Return the mean absolute difference in grey levels. */
  measureDifference({ bytes }: Plane, { thumbnail }: Frame): number {
    let total = 0;
    for (let index = 0; index < bytes.length; index++) total += Math.abs(bytes[index] - thumbnail.bytes[index]);
    return total / bytes.length;
  }

  /** Return the correlation of coarse copies, or 1 if either is blank, as a flash or a lost frame is. */
  measureCorrelation(reference: Plane, frame: Frame): number {
    const [before, after] = [reference, frame.thumbnail].map((image) => resizeByArea(image, config.correlationSidePx));
    const computeCovariance = (xs: number[], ys: number[]) => mean(xs.map((x, i) => x * ys[i])) - mean(xs) * mean(ys);
    const variances = [before, after].map((levels) => computeCovariance(levels, levels));
    return Math.min(...variances) < 1 ? 1 : computeCovariance(before, after) / Math.sqrt(variances[0] * variances[1]);
  }
}

function isChanged(reference: Plane, frame: Frame, index: number): number {
  return Number(Math.abs(reference.bytes[index] - frame.thumbnail.bytes[index]) > config.minLevelChange);
}

/** Call `visit` with the index of each thumbnail pixel that covers `box`, and return their number. */
function visitBox(frame: Frame, box: Box, visit: (index: number) => unknown): number {
  const [x0, y0, x1, y1] = box.map((edge) =>
    Math.max(0, Math.trunc((edge * THUMBNAIL_PX) / Math.max(...frame.sizeWh))),
  );
  return visitWindow(frame.thumbnail, x0, y0, x1, y1, visit);
}

function visitNeighbours({ thumbnail }: Frame, index: number, sidePx: number, visit: (index: number) => unknown): void {
  const [x, y, reach] = [index % thumbnail.width, Math.floor(index / thumbnail.width), sidePx >> 1];
  visitWindow(thumbnail, Math.max(x - reach, 0), Math.max(y - reach, 0), x + reach, y + reach, visit);
}

function visitWindow(plane: Plane, x0: number, y0: number, x1: number, y1: number, visit: (index: number) => unknown) {
  let count = 0;
  for (let y = y0; y <= y1 && y < plane.height; y++) {
    for (let x = x0; x <= x1 && x < plane.width; x++, count++) visit(y * plane.width + x);
  }
  return count;
}
