/** Runs the pipeline on a recorded case, with the models and the motion estimator replaced by the recording. */

import type { HoldEvent } from "../runtime/types.js";
import type { Classifier } from "../runtime/worker/classification/classifier.js";
import type { Engine } from "../runtime/worker/engine.js";
import { type Box, type Size, sum } from "../runtime/worker/math.js";
import { createEstimate, Roi } from "../runtime/worker/pose/backend.js";
import type { Frame } from "../runtime/worker/sources/frame.js";
import { Stream } from "../runtime/worker/stream.js";
import { type Pose, Zone } from "../runtime/worker/types.js";

export type Region = [number, number, number, number];

export interface ReplayCase {
  live: boolean;
  min_hold: number;
  zone: Box;
  frames: { time: number; index: number | null; size: Size; bytes: number }[];
  calls: { name: string; time: number; arguments: number[]; result: unknown }[];
  classifier: { sums: number[]; ages: number[]; probabilities: number[] }[];
}

export const toRegion = ({ xPx, yPx, sidePx, angleRad }: Roi): Region => [xPx, yPx, sidePx, angleRad];

export function serializeEvent(step: number, { kind, segment: { label, start, end, confidence, variant } }: HoldEvent) {
  return { step, kind, label, start, end, confidence, variant };
}

function areClose(actual: number[], expected: number[], tolerance: number): boolean {
  return actual.length === expected.length && actual.every((value, i) => Math.abs(value - expected[i]) <= tolerance);
}

/** Throws at the first call that differs from the recording. */
export async function replayCase(engine: Engine, recording: ReplayCase) {
  let callCount = 0;
  function replayCall(name: string, { timeS }: Frame, values: number[]): unknown {
    const expected = recording.calls.at(callCount++);
    if (expected?.name === name && expected.time === timeS && areClose(values, expected.arguments, 0.01)) {
      return expected.result;
    }
    const [actual, recorded] = [
      [name, timeS, values],
      [expected?.name, expected?.time, expected?.arguments],
    ];
    throw new Error(`call ${callCount - 1} is ${JSON.stringify(actual)}, expected ${JSON.stringify(recorded)}`);
  }

  const backend: Engine["backend"] = {
    detect(frame, roi) {
      const regions = replayCall("detect", frame, toRegion(roi)) as Region[];
      return Promise.resolve(regions.map((region) => new Roi(...region)));
    },
    estimate(frame, roi) {
      type Result = { pose: number[][]; next_region: Region; quality: number } | null;
      const result = replayCall("estimate", frame, toRegion(roi)) as Result;
      if (!result) return Promise.resolve(null);
      const pose = { timeS: frame.timeS, landmarks: Float32Array.from(result.pose.flat()) };
      return Promise.resolve(createEstimate(pose, new Roi(...result.next_region), result.quality));
    },
  };

  // A fake frame's thumbnail contains only its time, which is how the recording identifies a reference.
  const motion = new Proxy(engine.motion, {
    get:
      (_, method: string) =>
      (reference: number[], frame: Frame, ...values: number[][][]) => {
        const name = method.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
        return replayCall(name, frame, [...reference, ...values.flat(2)]);
      },
  });

  const classifier = Object.create(engine.classifier) as Classifier;
  classifier.predict = (window: readonly Pose[]) => {
    const [sums, ages] = [
      window.map((pose) => sum(pose.landmarks)),
      window.map((pose) => window[0].timeS - pose.timeS),
    ];
    const row = recording.classifier.find((row) => areClose(sums, row.sums, 1e-4) && areClose(ages, row.ages, 1e-4));
    if (!row) throw new Error(`no classifier input with ages ${ages.join()} was recorded, at ${window[0].timeS} s`);
    return Promise.resolve(Float32Array.from(row.probabilities));
  };

  const events: object[] = [];
  let step = 0;
  const stream = new Stream(
    { ...engine, backend, motion, classifier, minHoldS: recording.min_hold, zone: new Zone(recording.zone) },
    { onEvent: (event) => events.push({ ...serializeEvent(step, event), track: event.segment.track }) },
    recording.live,
  );
  for (const { time, index, size, bytes } of recording.frames) {
    const frame = { timeS: time, index: index ?? undefined, sizeWh: size, sizeBytes: bytes, thumbnail: [time] };
    await stream.push(frame as unknown as Frame);
    step++;
  }
  await stream.close();
  return { events, call_count: callCount };
}
