/** A decoded image and its time. Pixels stay in the decoder's planes until they are cropped. */

import { THUMBNAIL_PX } from "../constants.js";
import type { Size } from "../math.js";
import { type Affine, compose, type Plane, warp } from "./resampling.js";

export interface StoredImage {
  planes: Plane[]; // Y, U and V, or else R, G and B
  yuv?: { matrix: string; isFullRange: boolean };
  sizeWh: Size; // upright, with square pixels
  toStored: Affine; // from the upright image's unit square to the stored one's
}

/** All coordinates and sizes are those of the upright image. */
export class Frame {
  readonly sizeWh: Size;
  readonly sizeBytes: number;
  readonly thumbnail: Plane; // in grey, for which green stands in if the image is RGB

  /** `index` counts the source's frames, so a step of more than 1 shows dropped frames. */
  constructor(
    readonly timeS: number,
    readonly image: StoredImage,
    readonly index?: number,
  ) {
    const { planes, sizeWh, yuv, toStored } = image;
    [this.sizeWh, this.sizeBytes] = [sizeWh, planes[0].bytes.length];
    const [width, height] = sizeWh.map(
      (side) => Math.max(1, Math.round((side * THUMBNAIL_PX) / Math.max(...sizeWh))) | 0,
    );
    this.thumbnail = warp(planes[yuv ? 0 : 1], toStored, [width, height]);
  }

  /** Fill `output` with a square's RGB, from `low` to 1. `toImage` maps the crop's unit square to the image. */
  crop(toImage: Affine, sidePx: number, low: number, hasBlackBorder: boolean, output: Float32Array): void {
    const { planes, yuv, toStored } = this.image;
    const map = compose(toStored, compose([1 / this.sizeWh[0], 0, 0, 0, 1 / this.sizeWh[1], 0], toImage));
    const black = yuv ? [yuv.isFullRange ? 0 : 16, 128, 128] : [0, 0, 0];
    const [first, second, third] = planes.map(
      (plane, index) => warp(plane, map, [sidePx, sidePx], !yuv || !index, hasBlackBorder ? black[index] : -1).bytes,
    );
    buildRgbMatrix(yuv).forEach((weights, channel) => {
      const [a, b, c] = weights.map((weight) => (weight * (1 - low)) / 255);
      const constant = low - a * black[0] - b * black[1] - c * black[2];
      for (let pixel = 0; pixel < first.length; pixel++) {
        const value = a * first[pixel] + b * second[pixel] + c * third[pixel] + constant;
        output[3 * pixel + channel] = value < low ? low : value < 1 ? value : 1;
      }
    });
  }
}

/** Return the weights of the three planes in red, in green and in blue. */
function buildRgbMatrix(yuv: StoredImage["yuv"]): number[][] {
  if (!yuv) return [0, 1, 2].map((channel) => [0, 1, 2].map((plane) => Number(plane === channel)));
  const isBt2020 = yuv.matrix.startsWith("bt2020");
  const [red, blue] = yuv.matrix === "bt709" ? [0.2126, 0.0722] : isBt2020 ? [0.2627, 0.0593] : [0.299, 0.114];
  const [green, gains] = [1 - red - blue, yuv.isFullRange ? [1, 1, 1] : [255 / 219, 255 / 224, 255 / 224]];
  return [
    [1, 0, 2 * (1 - red)],
    [1, (-2 * blue * (1 - blue)) / green, (-2 * red * (1 - red)) / green],
    [1, 2 * (1 - blue), 0],
  ].map((row) => row.map((weight, plane) => weight * gains[plane]));
}
