/** Computes the port's results for the conformance vectors. tests/devices/phone compares them with Python's. */

import { CompiledModel, type Tensor } from "@litertjs/core";

import type { HoldEvent } from "../runtime/types.js";
import { BOXES, HEATMAP, LANDMARK_COUNT, SCORES } from "../runtime/worker/constants.js";
import { loadEngine } from "../runtime/worker/engine.js";
import { range } from "../runtime/worker/math.js";
import { PosePipeline } from "../runtime/worker/pipeline.js";
import { Roi } from "../runtime/worker/pose/backend.js";
import { decodeDetectorOutput, decodeLandmarkOutput } from "../runtime/worker/pose/blazepose.js";
import { SegmentEventEmitter } from "../runtime/worker/segmentation/events.js";
import { drawImage } from "../runtime/worker/sources/canvas.js";
import { Frame } from "../runtime/worker/sources/frame.js";
import { type Region, type ReplayCase, replayCase, serializeEvent, toRegion } from "./replay.js";

type Sparse = { fill: number; indexes: number[]; values: number[] };

interface Vectors {
  detector?: { view: Region; boxes: Sparse; scores: Sparse }[];
  landmarks?: { region: Region; points: number[][]; heatmap: Sparse }[];
  classifier?: { poses: number[][][]; ages: number[] }[];
  segmenter?: { times: number[]; probabilities: number[][]; end: number }[];
  holds?: { times: number[]; poses: (number[][] | null)[]; end: number }[];
  replay?: ReplayCase[];
}

function toDense({ fill, indexes, values }: Sparse, shape: number[]): Float32Array {
  const array = new Float32Array(shape.reduce((product, side) => product * side)).fill(fill);
  indexes.forEach((index, row) => (array[index] = values[row]));
  return array;
}

/** Return an array that collects every input and output tensor of every model. */
function recordTensors(): Tensor[] {
  const tensors: Tensor[] = [];
  const model = CompiledModel.prototype as unknown as { run: (inputs: Tensor[]) => Promise<Tensor[]> };
  const { run } = model;
  model.run = async function (inputs) {
    const outputs = await run.call(this, inputs);
    tensors.push(...inputs, ...outputs);
    return outputs;
  };
  return tensors;
}

export async function computeResults(directory: string, vectors: Vectors) {
  const tensors = recordTensors();
  const engine = await loadEngine(new URL(directory), {});

  const detector = vectors.detector?.map(({ view, boxes, scores }) => ({
    regions: decodeDetectorOutput(toDense(boxes, BOXES), toDense(scores, SCORES), new Roi(...view)).map(toRegion),
  }));

  const landmarks = vectors.landmarks?.map(({ region, points, heatmap }) => {
    const estimate = decodeLandmarkOutput(
      Float32Array.from(points.flat()),
      toDense(heatmap, HEATMAP),
      new Roi(...region),
      0,
    );
    const pose = range(LANDMARK_COUNT).map((index) => [...estimate.pose.landmarks.subarray(4 * index, 4 * index + 4)]);
    return { pose, next_region: toRegion(estimate.roi), quality: estimate.quality };
  });

  const classifier = [];
  for (const { poses, ages } of vectors.classifier ?? []) {
    const window = poses.map((pose, index) => ({ timeS: -ages[index], landmarks: Float32Array.from(pose.flat()) }));
    classifier.push({ probabilities: [...(await engine.classifier.predict(window))] });
  }

  const segmenter = vectors.segmenter?.map(({ times, probabilities, end }) => {
    const emitter = new SegmentEventEmitter(engine.bundle.labelIds, engine.bundle.costs);
    const steps = times.map((timeS, step) => emitter.push(timeS, Float32Array.from(probabilities[step])));
    steps.push(emitter.close(end));
    return { events: steps.flatMap((events, step) => events.map((event) => serializeEvent(step, event))) };
  });

  const holds = [];
  for (const { times, poses, end } of vectors.holds ?? []) {
    const events: object[] = [];
    let step = 0;
    const listener = { onEvent: (event: HoldEvent) => events.push(serializeEvent(step, event)) };
    const pipeline = new PosePipeline(engine, 0, listener, false);
    for (; step < times.length; step++) {
      const [timeS, rows] = [times[step], poses[step]];
      const pose = rows && { timeS, landmarks: Float32Array.from(rows.flat()) };
      await pipeline.pushObservation(await pipeline.classifier.classify(timeS, pose));
    }
    await pipeline.segmenter.close(end);
    holds.push({ events });
  }

  const replay = [];
  for (const recording of vectors.replay ?? []) {
    replay.push(await replayCase(engine, recording).catch((error: unknown) => ({ error: String(error) })));
  }

  const blank = new Frame(0, drawImage(await createImageBitmap(new ImageData(64, 64)), [64, 64]));
  await engine.backend.detect(blank, new Roi(32, 32, 64));
  await engine.backend.estimate(blank, new Roi(32, 32, 64));
  const tensorCounts = { created: tensors.length, freed: tensors.filter((tensor) => tensor.deleted).length };
  return { detector, landmarks, classifier, segmenter, holds, replay, tensors: tensorCounts };
}
