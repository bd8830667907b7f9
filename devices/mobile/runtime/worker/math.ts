/** Geometry and array helpers, in place of NumPy. */

export type Point = readonly [x: number, y: number];
export type Size = readonly [width: number, height: number];
export type Box = readonly [x0: number, y0: number, x1: number, y1: number];

export const measureDistance = ([x0, y0]: Point, [x1, y1]: Point) => Math.hypot(x1 - x0, y1 - y0);
export const clamp = (value: number, low: number, high: number) => Math.min(Math.max(value, low), high);
export const range = (length: number) => Array.from({ length }, (_, index) => index);
export const getLast = <Item>(items: readonly Item[]) => items[items.length - 1];
export const mean = (values: readonly number[]) => sum(values) / values.length;

export function sum(values: Iterable<number>): number {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

/** Return the index of the first maximum at or after `start`. */
export function argmax(values: ArrayLike<number>, start = 0): number {
  let best = start;
  for (let index = start + 1; index < values.length; index++) if (values[index] > values[best]) best = index;
  return best;
}

/** Return the first item with the lowest key. */
export function findMin<Item>(items: readonly Item[], getKey: (item: Item) => number): Item {
  return items[argmax(items.map((item) => -getKey(item)))];
}

export function computeIou(first: Box, second: Box): number {
  const computeArea = ([x0, y0, x1, y1]: readonly number[]) => Math.max(x1 - x0, 0) * Math.max(y1 - y0, 0);
  const intersection = computeArea(first.map((edge, index) => (index < 2 ? Math.max : Math.min)(edge, second[index])));
  return intersection / (computeArea(first) + computeArea(second) - intersection);
}
