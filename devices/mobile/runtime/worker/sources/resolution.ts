/** Keeps one coordinate system when a source changes its resolution. */

import { mean } from "../math.js";
import { Frame } from "./frame.js";
import { resizeByArea } from "./resampling.js";

const ASPECT_TOLERANCE = 0.03; // codecs round sizes
const MAX_STRETCH = 1.5; // between aspect ratios
const MAX_MEAN_DIFFERENCE = 4; // in grey levels, between two encodings of one view
const COMPARISON_SIDE_PX = 48;

/** Gives each frame the previous frame's `sizeWh` if both show the same field of view, so that tracks continue. */
export class ResolutionNormalizer {
  private previous?: Frame;
  private sourceSize = ""; // of the previous frame, before normalization

  normalizeFrame(frame: Frame): Frame {
    const [previous, isUnchanged] = [this.previous, frame.sizeWh.join() === this.sourceSize];
    this.sourceSize = frame.sizeWh.join();
    if (previous && this.sourceSize !== previous.sizeWh.join() && (isUnchanged || hasSameView(previous, frame))) {
      frame = new Frame(frame.timeS, { ...frame.image, sizeWh: previous.sizeWh }, frame.index);
    }
    return (this.previous = frame);
  }
}

/** Return whether the aspect ratios agree, or else the content shows that the image was only stretched. */
function hasSameView(before: Frame, after: Frame): boolean {
  const stretch = Math.abs(Math.log((before.sizeWh[0] * after.sizeWh[1]) / (before.sizeWh[1] * after.sizeWh[0])));
  if (stretch < ASPECT_TOLERANCE) return true;
  const [first, second] = [before, after].map((frame) => resizeByArea(frame.thumbnail, COMPARISON_SIDE_PX));
  const differences = first.map((level, index) => Math.abs(level - second[index]));
  return stretch < Math.log(MAX_STRETCH) && mean(differences) < MAX_MEAN_DIFFERENCE;
}
