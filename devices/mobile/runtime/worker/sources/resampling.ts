/** Affine resampling of one channel. A canvas would first convert the whole frame to RGB. */

import { range, type Size } from "../math.js";

/** x' = a x + b y + c, and y' = d x + e y + f. */
export type Affine = readonly [a: number, b: number, c: number, d: number, e: number, f: number];

export const IDENTITY: Affine = [1, 0, 0, 0, 1, 0];

/** One channel, whose pixel (x, y) is at `offset + y * stride + x * step`. */
export interface Plane {
  bytes: Uint8Array | Uint8ClampedArray;
  offset: number;
  stride: number;
  step: number;
  width: number;
  height: number;
}

/** Return the map that applies the second argument, and then the first. */
export function compose([a, b, c, d, e, f]: Affine, [g, h, i, j, k, l]: Affine): Affine {
  return [a * g + b * j, a * h + b * k, a * i + b * l + c, d * g + e * j, d * h + e * k, d * i + e * l + f];
}

/** `map` is from the output's unit square to the input's. Outside the input, the value is `fill`, or the border's. */
export function warp(plane: Plane, map: Affine, [width, height]: Size, isBilinear = true, fill = -1): Plane {
  const { bytes, offset, stride, step } = plane;
  const toUnit = compose(map, [1 / width, 0, 0.5 / width, 0, 1 / height, 0.5 / height]);
  // The loop is in integers, with coordinates in 256ths of an input pixel.
  const [a, b, c, d, e, f] = compose([256 * plane.width, 0, -127.5, 0, 256 * plane.height, -127.5], toUnit);
  const [maxX, maxY, output] = [(plane.width - 1) << 8, (plane.height - 1) << 8, new Uint8Array(width * height)];
  for (let row = 0, index = 0; row < height; row++) {
    for (let column = 0; column < width; column++, index++) {
      let x = (a * column + b * row + c) | 0;
      let y = (d * column + e * row + f) | 0;
      const isFilled = fill >= 0 && (x < -128 || y < -128 || x > maxX + 128 || y > maxY + 128);
      x = x < 0 ? 0 : x < maxX ? x : maxX;
      y = y < 0 ? 0 : y < maxY ? y : maxY;
      if (isFilled || !isBilinear) {
        output[index] = isFilled ? fill : bytes[offset + ((y + 128) >> 8) * stride + ((x + 128) >> 8) * step];
        continue;
      }
      const upper = offset + (y >> 8) * stride + (x >> 8) * step;
      const lower = y < maxY ? upper + stride : upper;
      const right = x < maxX ? step : 0;
      const above = (bytes[upper] << 8) + (x & 255) * (bytes[upper + right] - bytes[upper]);
      const below = (bytes[lower] << 8) + (x & 255) * (bytes[lower + right] - bytes[lower]);
      output[index] = ((above << 8) + (y & 255) * (below - above) + 0x8000) >> 16;
    }
  }
  return { bytes: output, offset: 0, stride: width, step: 1, width, height };
}

/** Return the mean level of each cell of a square grid with `side` cells on a side. */
export function resizeByArea(plane: Plane, side: number): number[] {
  const factor = Math.ceil(Math.max(plane.width, plane.height) / side);
  const { bytes, width } = warp(plane, IDENTITY, [side * factor, side * factor]);
  const means = range(side * side).fill(0);
  for (const [index, level] of bytes.entries()) {
    means[Math.floor(index / width / factor) * side + Math.floor((index % width) / factor)] += level / factor ** 2;
  }
  return means;
}
