/** Running the pipeline over a whole file. */

import { type Analysis, type HoldEvent, type Person, PoseClockError, type Reading, type Segment } from "../types.js";
import { SAMPLER_CONFIG } from "./config.js";
import { MAX_SLOW_MOTION } from "./constants.js";
import type { Engine } from "./engine.js";
import { FramingMonitor } from "./metrics/framing.js";
import { Video } from "./sources/video.js";
import { Stream } from "./stream.js";
import type { Observation } from "./types.js";

/** Takes the fraction that is done, and throws if the call has been cancelled. */
export type Progress = (fraction: number) => void;

export async function analyzeFile(file: Blob, engine: Engine, options: Reading, progress: Progress): Promise<Analysis> {
  const { record, slowMotion } = options;
  if (slowMotion !== undefined && !(slowMotion >= 1 && slowMotion <= MAX_SLOW_MOTION)) {
    throw new PoseClockError(`slowMotion must be between 1 and ${MAX_SLOW_MOTION}, got ${slowMotion}`);
  }
  const [segments, people]: [Segment[], Person[]] = [[], []];
  const listener = {
    onEvent: ({ kind, segment }: HoldEvent) => kind === "end" && segments.push(segment),
    onObservation: (observation: Observation) => record && people.push(stream.toPerson(observation)),
  };
  const stream = new Stream({ ...engine, backend: engine.cpuBackend }, listener, false);
  const framing = new FramingMonitor();
  const video = await Video.open(file, SAMPLER_CONFIG.maxFrameStepFactor * engine.bundle.sampleIntervalS, slowMotion);
  try {
    for (let frame = await video.readFrame(); frame; frame = await video.readFrame()) {
      await stream.push(frame);
      framing.addObservations(frame.timeS, stream.looks);
      progress(frame.timeS / video.statedDurationS);
    }
  } finally {
    await video.close();
  }
  await stream.close(video.durationS);
  return {
    duration: video.durationS,
    segments: segments.sort((first, second) => first.start - second.start),
    warnings: [...video.warnings, ...framing.getWarnings(engine.zone)],
    people: people.sort((first, second) => first.time - second.time),
  };
}
