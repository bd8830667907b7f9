/** The settings, and the models that they load. */

import { type About, type Options, PoseClockError } from "../types.js";
import { Classifier } from "./classification/classifier.js";
import * as constants from "./constants.js";
import { loadBundle } from "./formats/bundle.js";
import { throttleBackend } from "./pose/backend.js";
import { BlazePose } from "./pose/blazepose.js";
import { hasGpu, Model, startLiteRt } from "./pose/litert.js";
import { MotionEstimator } from "./sampling/motion.js";
import { Zone } from "./types.js";

const BUNDLE_NAME = "model.poseclock";

export type Engine = Awaited<ReturnType<typeof loadEngine>>;

/** `cpuBackend` is for files, which must give the same holds with and without a GPU. */
export async function loadEngine(directory: URL, options: Options) {
  const { minHold = constants.MIN_HOLD_S, zone, accelerator, poseRate } = options;
  if (!(Number.isFinite(minHold) && minHold >= 0))
    throw new PoseClockError(`minHold must be 0 or more, got ${minHold}`);
  if (!((poseRate ?? 1) >= 1)) throw new PoseClockError(`poseRate must be 1 or more, got ${String(poseRate)}`);
  if (![undefined, "webgpu", "wasm"].includes(accelerator)) {
    throw new PoseClockError(`accelerator must be webgpu or wasm, got ${String(accelerator)}`);
  }
  const files = [BUNDLE_NAME, "detector.tflite", "landmarks.tflite"].map((name) =>
    fetchBytes(new URL(name, directory)),
  );
  const [[content, detector, landmarks]] = await Promise.all([Promise.all(files), startLiteRt(directory)]);
  const bundle = await loadBundle(content, BUNDLE_NAME);
  const blazepose = await BlazePose.load(detector, landmarks, accelerator !== "wasm" && (await hasGpu(!accelerator)));
  const [backend, cpuBackend] = [blazepose, blazepose.toCpu()].map((model) => throttleBackend(model, poseRate));
  const classifier = new Classifier(bundle, await Model.load(bundle.classifier));
  const about: About = {
    kind: bundle.task.kind,
    labels: bundle.labels,
    rallyRest: constants.MAX_STROKE_INTERVAL_S,
    setRest: constants.COUNT_RESET_TIMEOUT_S,
    bones: constants.BONES as About["bones"],
    minHold,
    maxGap: constants.MAX_GAP_S,
    maxCameraGap: constants.MAX_CAMERA_GAP_S,
    accelerator: blazepose.landmarks.accelerator,
  };
  const motion = new MotionEstimator();
  return { bundle, classifier, backend, cpuBackend, motion, zone: new Zone(zone), minHoldS: minHold, about };
}

async function fetchBytes(url: URL): Promise<Uint8Array> {
  const response = await fetch(url).catch(() => undefined);
  if (!response?.ok) throw new PoseClockError(`${url.href}: cannot be loaded`);
  return new Uint8Array(await response.arrayBuffer());
}
