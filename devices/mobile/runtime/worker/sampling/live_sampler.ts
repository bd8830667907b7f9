/** Adaptive sampling for live input. An overloaded device spends each pose on the newest frame. */

import { SAMPLER_CONFIG as config } from "../config.js";
import { TIME_TOLERANCE_S } from "../constants.js";
import type { Frame } from "../sources/frame.js";
import type { Track, TrackStatus } from "../track.js";
import type { Observation } from "../types.js";
import { FrameSampler, type PoseRequest } from "./sampler.js";

export class LiveSampler extends FrameSampler {
  private isOverloaded = false;
  private hasRunModel = false; // on the newest frame
  private wasDeciding = false; // before the newest frame; a search would then delay an event
  private shortestStepS = Infinity;

  override addFrame(frame: Frame, tracks: readonly Track[]): void {
    const previous = this.frames.at(-1);
    const stepS = frame.timeS - (previous?.timeS ?? -Infinity);
    this.shortestStepS = Math.min(this.shortestStepS, stepS);
    if (previous && this.hasRunModel) {
      this.isOverloaded = stepS > config.minIntervalS - TIME_TOLERANCE_S && this.hasDroppedFrames(previous, frame);
    }
    super.addFrame(frame, tracks);
    [this.hasRunModel, this.wasDeciding] = [false, this.isAnyoneDeciding()];
  }

  override isDue(track: Track): boolean {
    const { newestFrame: frame, isOverloaded } = this;
    const intervals = (frame.timeS - track.status.sampledS + TIME_TOLERANCE_S) / config.minIntervalS;
    const idleIntervals = isOverloaded ? config.overloadedIdleIntervals : config.liveIdleIntervals;
    if (this.isIdle(track)) return intervals >= idleIntervals;
    if (intervals >= config.liveSteadyIntervals || track.status.canFinish) return true;
    if (intervals >= 1) return isOverloaded || !this.poseCache.isSteady(track, frame);
    return isDeciding(track.status) && this.isCached(track, frame);
  }

  override claimSearch(): boolean {
    const isUrgent = this.wasDeciding || this.isAnyoneDeciding();
    const isOverdue = this.newestFrame.timeS - this.searchedS > config.maxSearchDelayS * (isUrgent ? 2 : 1);
    const isBusy = this.isOverloaded && (this.hasRunModel || isUrgent);
    return (isOverdue || !isBusy) && super.claimSearch();
  }

  override requestOldestFrame(): PoseRequest | null {
    this.hasRunModel = true; // to find the new track
    return super.requestOldestFrame();
  }

  protected override requestFrame(track: Track, frame: Frame): PoseRequest {
    const isFinishing = track.status.isSeen && track.status.canFinish;
    if (isFinishing || (this.isOverloaded && this.poseCache.hasStopped(track, frame)) || this.isCached(track, frame)) {
      return { frame, mode: "cached" };
    }
    this.hasRunModel = true;
    return { frame, mode: this.isOverloaded ? "predict_once" : "predict" };
  }

  protected override isCached(track: Track, frame: Frame): boolean {
    const ageS = frame.timeS - (track.cacheReference?.timeS ?? -Infinity);
    return !(track.status.isUncertain && ageS > config.maxUncertainCacheAgeS) && super.isCached(track, frame);
  }

  protected override needsBisection(track: Track, before: Observation, after: Observation): boolean {
    return !this.isOverloaded && super.needsBisection(track, before, after);
  }

  /** Without indices, the shortest step is taken as the frame interval. */
  private hasDroppedFrames(previous: Frame, frame: Frame): boolean {
    if (frame.index !== undefined && previous.index !== undefined) return frame.index - previous.index > 1;
    return frame.timeS - previous.timeS > config.droppedStepRatio * this.shortestStepS;
  }

  private isAnyoneDeciding(): boolean {
    return this.tracks.some(({ status }) => status.isSeen && isDeciding(status));
  }
}

/** Return whether a hold may be about to start, or to get its final time. */
function isDeciding(status: TrackStatus): boolean {
  return status.isUncertain || status.isEnding || status.isInSkill !== Boolean(status.hold);
}
