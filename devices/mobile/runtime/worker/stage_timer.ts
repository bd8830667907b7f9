/** Times the pipeline's stages by wrapping their methods, so that the pipeline itself needs no timers. */

import type { Timings } from "../types.js";
import type { Progress } from "./analysis.js";
import { Classifier } from "./classification/classifier.js";
import type { Engine } from "./engine.js";
import { SegmentEventEmitter } from "./segmentation/events.js";
import { Frame } from "./sources/frame.js";
import { Video } from "./sources/video.js";
import { Stream } from "./stream.js";

type Method = (this: unknown, ...values: unknown[]) => unknown;

const WARM_UP_FRAMES = 30;
const CALIBRATION_CALLS = 2000;

const getNowS = () => performance.now() / 1000;

/** Records the duration of each call of each stage, excluding the stages that it calls. */
class StageTimer {
  readonly stages: Record<string, number[]> = {};
  private totalS = 0; // of all stages so far

  wrap(stage: string, original: Method): Method {
    const durationsS = (this.stages[stage] ??= []);
    const start = () => {
      const [totalS, startedS] = [this.totalS, getNowS()];
      return <Value>(value: Value) => {
        const elapsedS = getNowS() - startedS;
        durationsS.push(Math.max(elapsedS - (this.totalS - totalS), 0));
        this.totalS = totalS + elapsedS;
        return value;
      };
    };
    return function (...values) {
      const stop = start();
      const value = original.apply(this, values);
      return value instanceof Promise ? value.then(stop) : stop(value);
    };
  }

  /** Wrap a method, and return a function that restores it. */
  attach<Owner extends object>(owner: Owner, name: keyof Owner, stage: string): () => void {
    const original = owner[name] as Method;
    Object.assign(owner, { [name]: this.wrap(stage, original) });
    return () => Object.assign(owner, { [name]: original });
  }
}

/** The browser decodes on another thread, so `decode` is the wait for a frame, its copy and its thumbnail. */
export async function timeStages(file: Blob, engine: Engine, progress: Progress): Promise<Timings> {
  await playClip(file, engine, WARM_UP_FRAMES);
  const timer = new StageTimer();
  const restorers = [
    timer.attach(Video.prototype, "readFrame", "decode"),
    timer.attach(Frame.prototype, "crop", "crop"),
    timer.attach(engine.backend, "detect", "detector"),
    timer.attach(engine.backend, "estimate", "landmarks"),
    timer.attach(Classifier.prototype, "run", "classifier"),
    timer.attach(SegmentEventEmitter.prototype, "push", "segmenter"),
    timer.attach(Stream.prototype, "push", "tracking"),
    timer.attach(Stream.prototype, "close", "tracking"),
  ];
  try {
    return { ...(await playClip(file, engine, Infinity, progress)), stages: timer.stages, timerCost: measureCostS() };
  } finally {
    for (const restore of restorers) restore();
  }
}

async function playClip(file: Blob, engine: Engine, maxFrames: number, progress?: Progress) {
  const stream = new Stream(engine, { onEvent: () => undefined }, true);
  const video = await Video.open(file);
  const [frames, startedS]: [number[], number] = [[], getNowS()];
  try {
    for (let readS = startedS; frames.length < maxFrames; readS = getNowS()) {
      const frame = await video.readFrame();
      if (!frame) break;
      await stream.push(frame);
      frames.push(getNowS() - readS);
      progress?.(frame.timeS / video.statedDurationS);
    }
    await stream.close(video.durationS);
    return { frames, wall: getNowS() - startedS };
  } finally {
    await video.close();
  }
}

function measureCostS(): number {
  const [call, startedS] = [new StageTimer().wrap("", () => undefined), getNowS()];
  for (let count = 0; count < CALIBRATION_CALLS; count++) call();
  return (getNowS() - startedS) / CALIBRATION_CALLS;
}
