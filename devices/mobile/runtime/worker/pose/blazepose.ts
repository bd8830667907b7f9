/** BlazePose's detector and landmark model. */

import { BODY, BOXES, DETECTOR_PX, FLAG, HEATMAP, LANDMARK_COUNT, LANDMARK_PX, POINTS, SCORES } from "../constants.js";
import { type Box, computeIou, mean, type Point, range, sum } from "../math.js";
import type { Frame } from "../sources/frame.js";
import { createEstimate, type PoseBackend, type PoseEstimate, Roi } from "./backend.js";
import { Model, type Outputs } from "./litert.js";

const MAX_GPU_ERROR_PX = 2; // the mean difference between a GPU's landmarks and the CPU's, in the crop

// MediaPipe's settings.
const MIN_PRESENCE = 0.5;
const SAME_FACE_IOU = 0.5;
const HEAT_RADIUS = 3;
const MIN_HEAT = 0.5;
const ANCHORS = [...buildAnchors(28, 2), ...buildAnchors(14, 2), ...buildAnchors(7, 6)];

const applySigmoid = (logit: number) => 1 / (1 + Math.exp(-logit));

export class BlazePose implements PoseBackend {
  private readonly detectorInput = new Float32Array(3 * DETECTOR_PX ** 2);
  private readonly landmarkInput = new Float32Array(3 * LANDMARK_PX ** 2);

  /** The detector stays on the CPU: WebGPU cannot run its sparse weights, and the split graph gives wrong outputs. */
  static async load(detector: Uint8Array, landmarks: Uint8Array, usesGpu: boolean): Promise<BlazePose> {
    const backend = new BlazePose(await Model.load(detector), await Model.load(landmarks));
    const probe = backend.landmarkInput.map((_, index, all) => index / all.length);
    const areClose = (cpu: Outputs, gpu: Outputs) =>
      mean(Array.from(cpu(POINTS), (value, index) => Math.abs(value - gpu(POINTS)[index]))) < MAX_GPU_ERROR_PX;
    if (usesGpu) await backend.landmarks.tryGpu(landmarks, probe, areClose);
    return backend;
  }

  private constructor(
    private readonly detector: Model,
    readonly landmarks: Model,
  ) {}

  toCpu(): BlazePose {
    return new BlazePose(this.detector, this.landmarks.toCpu());
  }

  async detect(frame: Frame, roi: Roi): Promise<Roi[]> {
    frame.crop(roi.toImage, DETECTOR_PX, -1, true, this.detectorInput);
    const getOutput = await this.detector.run(this.detectorInput);
    return decodeDetectorOutput(getOutput(BOXES), getOutput(SCORES), roi);
  }

  async estimate(frame: Frame, roi: Roi): Promise<PoseEstimate | null> {
    frame.crop(roi.toImage, LANDMARK_PX, 0, false, this.landmarkInput);
    const getOutput = await this.landmarks.run(this.landmarkInput);
    const isPresent = getOutput(FLAG)[0] >= MIN_PRESENCE;
    return isPresent ? decodeLandmarkOutput(getOutput(POINTS), getOutput(HEATMAP), roi, frame.timeS) : null;
  }
}

/** Return the ROIs of the detections, likeliest first. Overlapping faces are averaged by score. */
export function decodeDetectorOutput(boxes: Float32Array, logits: Float32Array, detectionRoi: Roi): Roi[] {
  const indexes = range(logits.length).filter((index) => logits[index] >= 0);
  indexes.sort((first, second) => logits[second] - logits[first]);
  let faces = indexes.map((index) => {
    const row = range(8).map((column) => boxes[index * BOXES[2] + column] / DETECTOR_PX);
    const [x, y, , , ...points] = row.map((value, column) => value + ANCHORS[index][column % 2]);
    const box: Box = [x - row[2] / 2, y - row[3] / 2, x + row[2] / 2, y + row[3] / 2];
    return { box, points, score: applySigmoid(logits[index]) };
  });
  const rois = [];
  while (faces.length) {
    const same = faces.filter((face, index) => !index || computeIou(face.box, faces[0].box) > SAME_FACE_IOU);
    const average = (column: number) =>
      sum(same.map(({ score, points }) => score * points[column])) / sum(same.map(({ score }) => score));
    const [hips, top] = [0, 2].map((column) => detectionRoi.toImageCoordinates([average(column), average(column + 1)]));
    rois.push(Roi.fromKeypoints(hips, top));
    faces = faces.filter((face) => !same.includes(face));
  }
  return rois;
}

export function decodeLandmarkOutput(points: Float32Array, heatmap: Float32Array, roi: Roi, timeS: number) {
  const refined = range(LANDMARK_COUNT + 2).map((index) =>
    refinePoint([points[5 * index] / LANDMARK_PX, points[5 * index + 1] / LANDMARK_PX], heatmap, index),
  );
  const xyPx = refined.map(({ point }) => roi.toImageCoordinates(point));
  const landmarks = new Float32Array(4 * LANDMARK_COUNT);
  for (const index of range(LANDMARK_COUNT)) {
    const depthPx = (points[5 * index + 2] * roi.sidePx) / LANDMARK_PX;
    landmarks.set([...xyPx[index], depthPx, applySigmoid(points[5 * index + 3])], 4 * index);
  }
  const nextRoi = Roi.fromKeypoints(xyPx[LANDMARK_COUNT], xyPx[LANDMARK_COUNT + 1]);
  return createEstimate({ timeS, landmarks }, nextRoi, mean(BODY.map((index) => refined[index].peak)));
}

/** Move a point to the centroid of the heatmap around it, if the peak there is high enough. */
function refinePoint(point: Point, heatmap: Float32Array, channel: number): { point: Point; peak: number } {
  const [, cells, , channels] = HEATMAP;
  const [x, y] = point.map((unit) => Math.floor(unit * cells));
  let [peak, total, totalX, totalY] = [0, 0, 0, 0];
  for (let row = Math.max(y - HEAT_RADIUS, 0); row <= Math.min(y + HEAT_RADIUS, cells - 1); row++) {
    for (let column = Math.max(x - HEAT_RADIUS, 0); column <= Math.min(x + HEAT_RADIUS, cells - 1); column++) {
      const heat = applySigmoid(heatmap[(row * cells + column) * channels + channel]);
      [peak, total, totalX, totalY] = [Math.max(peak, heat), total + heat, totalX + heat * column, totalY + heat * row];
    }
  }
  const isUsable = peak >= MIN_HEAT && Math.min(x, y) >= 0 && Math.max(x, y) < cells;
  return { point: isUsable ? [totalX / total / cells, totalY / total / cells] : point, peak };
}

function buildAnchors(cellsPerSide: number, anchorsPerCell: number): Point[] {
  const centres = range(cellsPerSide).map((cell) => (cell + 0.5) / cellsPerSide);
  return centres.flatMap((y) => centres.flatMap((x) => range(anchorsPerCell).map((): Point => [x, y])));
}
