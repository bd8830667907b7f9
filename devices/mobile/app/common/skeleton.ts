/** Draw people's skeletons over a video. */

import type { PoseClock, Person } from "../../runtime/index.js";

const SIDE_PX = 1000; // the length of the canvas's longer side

export function drawPeople(
  canvas: HTMLCanvasElement,
  video: HTMLVideoElement,
  clock: PoseClock,
  people: Person[],
): void {
  const scale = SIDE_PX / Math.max(video.videoWidth, video.videoHeight, 1);
  const [width, height] = [Math.round(video.videoWidth * scale), Math.round(video.videoHeight * scale)];
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  if (!context) return;
  context.clearRect(0, 0, width, height);
  context.lineCap = "round";
  for (const { landmarks, label, flaw } of people) {
    if (!landmarks || flaw === "poor") continue;
    const getPoint = (index: number) => [landmarks[4 * index] * width, landmarks[4 * index + 1] * height] as const;
    const limbs = new Path2D();
    for (const [from, to] of clock.about.bones) {
      limbs.moveTo(...getPoint(from));
      limbs.lineTo(...getPoint(to));
    }
    const colour = label === clock.about.labels[0].id ? "#fff" : "#35d07f";
    for (const [strokeStyle, lineWidth] of [
      ["#0008", 12],
      [colour, 7],
    ] as const) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke(limbs);
    }
  }
}
