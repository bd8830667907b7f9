/** The entry to the pipeline. It checks the input, and starts a new pipeline after a gap or a scene cut. */

import { type Person, PoseClockError, type Segment } from "../types.js";
import { MAX_GAP_S, MAX_LIVE_STEP_S } from "./constants.js";
import type { Engine } from "./engine.js";
import type { Size } from "./math.js";
import { FramePipeline } from "./pipeline.js";
import { SceneCutDetector } from "./sampling/scene_cuts.js";
import type { Listener } from "./segmentation/track_segmenter.js";
import type { Frame } from "./sources/frame.js";
import { ResolutionNormalizer } from "./sources/resolution.js";
import { TimeUnitValidator } from "./sources/validation.js";
import { type Observation, withTimes } from "./types.js";

export class Stream {
  timeS = -Infinity;
  private scene?: { pipeline: FramePipeline; cutDetector: SceneCutDetector };
  private sizeWh: Size = [1, 1];
  private stepS = 0;
  private trackCount = 0;
  private timeUnit = new TimeUnitValidator();
  private resolution = new ResolutionNormalizer();

  /** With `isLive`, events come sooner, at the cost of more poses. */
  constructor(
    private readonly engine: Engine,
    private readonly listener: Listener,
    private readonly isLive: boolean,
  ) {}

  /** The latest observation of each person. */
  get looks(): Observation[] {
    return this.segmenters.flatMap((segmenter) => segmenter.observation ?? []);
  }

  /** The provisional holds, extended to the newest frame. */
  get holds(): Segment[] {
    return this.segmenters.flatMap((segmenter) => {
      const hold = segmenter.emitter.current;
      return hold ? withTimes(hold, hold.start, Math.max(hold.start, segmenter.getClockTimeS(this.timeS))) : [];
    });
  }

  /** Convert an observation of the current scene to the public type, in fractions of the image. */
  toPerson({ track, timeS, pose, label, flaw }: Observation): Person {
    const units = [...this.sizeWh, this.sizeWh[0], 1];
    const landmarks = pose?.landmarks.map((value, index) => value / units[index % 4]) ?? null;
    return { track, time: timeS, label: this.engine.bundle.labelIds[label], landmarks, flaw };
  }

  async push(input: Frame): Promise<void> {
    const stepS = input.timeS - this.timeS;
    if (!(stepS > 0)) throw new PoseClockError(`times must increase, but ${input.timeS} s came after ${this.timeS} s`);
    if (input.index === undefined) this.timeUnit.checkStep(stepS);
    if (stepS > MAX_GAP_S) await this.endScene();
    else this.stepS = Math.min(stepS, this.isLive ? MAX_LIVE_STEP_S : Infinity);
    const frame = this.resolution.normalizeFrame(input);
    if (this.scene?.cutDetector.isCut(this.scene.pipeline.sampler.newestFrame, frame)) await this.endScene(frame.timeS);
    [this.timeS, this.sizeWh] = [frame.timeS, frame.sizeWh];
    this.scene ??= {
      pipeline: new FramePipeline(this.engine, () => this.trackCount++, this.listener, this.isLive),
      cutDetector: new SceneCutDetector(this.engine.motion),
    };
    await this.scene.pipeline.pushFrame(frame);
  }

  /** End every hold, at `endS` or else one step after the last frame. The stream can then restart at any time. */
  async close(endS = Infinity): Promise<void> {
    await this.endScene(endS - this.timeS > MAX_GAP_S ? undefined : endS);
    [this.timeS, this.stepS] = [-Infinity, 0];
    [this.timeUnit, this.resolution] = [new TimeUnitValidator(), new ResolutionNormalizer()];
  }

  private get segmenters() {
    return Array.from(this.scene?.pipeline.people.values() ?? [], (person) => person.segmenter);
  }

  private async endScene(endS = this.timeS + this.stepS): Promise<void> {
    await this.scene?.pipeline.close(endS);
    this.scene = undefined;
  }
}
