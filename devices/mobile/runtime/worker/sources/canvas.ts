/** Reads images whose pixel format only the browser knows, through a canvas. */

import type { VideoSample } from "mediabunny";

import type { Size } from "../math.js";
import type { StoredImage } from "./frame.js";
import { IDENTITY } from "./resampling.js";

const MAX_SIDE_PX = 960; // a body is then cropped at about the pose model's input size

let context: OffscreenCanvasRenderingContext2D | null | undefined;

export function drawImage(source: ImageBitmap | VideoSample, sizeWh: Size): StoredImage {
  const scale = Math.min(1, MAX_SIDE_PX / Math.max(...sizeWh));
  const [width, height] = sizeWh.map((side) => Math.max(1, Math.round(side * scale)));
  if (context?.canvas.width !== width || context.canvas.height !== height) {
    context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  }
  if (!context) throw new Error("this browser cannot draw in a worker");
  context.globalCompositeOperation = "copy";
  if (source instanceof ImageBitmap) context.drawImage(source, 0, 0, width, height);
  else source.draw(context, 0, 0, width, height);
  const bytes = context.getImageData(0, 0, width, height).data;
  const planes = [0, 1, 2].map((offset) => ({ bytes, offset, stride: 4 * width, step: 4, width, height }));
  return { planes, sizeWh: [width, height], toStored: IDENTITY };
}
