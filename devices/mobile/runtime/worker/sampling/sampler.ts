/** Adaptive sampling for files. When two observations disagree, the buffered frames between them are bisected. */

import { SAMPLER_CONFIG as config } from "../config.js";
import { BODY, TIME_TOLERANCE_S } from "../constants.js";
import { findMin, getLast, mean, measureDistance, type Point, range, sum } from "../math.js";
import type { PoseEstimate, Roi } from "../pose/backend.js";
import type { Frame } from "../sources/frame.js";
import type { Track } from "../track.js";
import { getJoint, type Observation, type Pose } from "../types.js";
import type { MotionEstimator } from "./motion.js";
import { PoseCache } from "./pose_cache.js";

/** A frame that the tracker is to estimate a person's pose in, and how. */
export interface PoseRequest {
  readonly frame: Frame;
  readonly mode: "cached" | "follow" | "predict" | "predict_once" | "bisect" | "backtrack";
  readonly roi?: Roi;
}

export class FrameSampler {
  readonly poseCache: PoseCache;
  protected readonly frames: Frame[] = [];
  protected tracks: readonly Track[] = [];
  protected searchedS = -Infinity;

  constructor(
    motion: MotionEstimator,
    protected readonly intervalS: number,
    private readonly minHoldS: number,
  ) {
    this.poseCache = new PoseCache(motion);
  }

  get newestFrame(): Frame {
    return getLast(this.frames);
  }

  /** Buffer `frame`. Past the memory budget, the buffer is subsampled, and its older part more. */
  addFrame(frame: Frame, tracks: readonly Track[]): void {
    const { frames, intervalS } = this;
    this.tracks = tracks;
    frames.push(frame);
    while (frames.length > 2 && frames[1].timeS < frame.timeS - config.relaxedFactor * intervalS) frames.shift();
    if (frames.length <= Math.max(config.minBufferedFrames, Math.floor(config.bufferBytes / frame.sizeBytes))) return;
    const getRemovalCost = (index: number) =>
      (frames[index + 1].timeS - frames[index - 1].timeS) / (frame.timeS - frames[index].timeS + intervalS);
    frames.splice(findMin(range(frames.length - 1).slice(1), getRemovalCost), 1);
  }

  /** Return whether the person needs a sample of the newest frame. */
  isDue(track: Track): boolean {
    const { status } = track;
    const intervals = (this.newestFrame.timeS - status.sampledS + TIME_TOLERANCE_S) / this.intervalS;
    if (status.isUncertain && status.heldS < config.establishedAfterS) return intervals >= config.uncertainFactor;
    if (intervals >= config.relaxedFactor || intervals < 1) return intervals >= 1;
    return !(this.isIdle(track) || status.isFar || this.poseCache.isSteady(track, this.newestFrame));
  }

  /** Return whether the detector is due to search for new people. If it is, the next interval starts. */
  claimSearch(): boolean {
    const isDue = this.newestFrame.timeS - this.searchedS >= this.getSearchIntervalS() - TIME_TOLERANCE_S;
    if (isDue) this.searchedS = this.newestFrame.timeS;
    return isDue;
  }

  requestNewestFrame(track: Track): PoseRequest | null {
    return this.newestFrame.timeS > track.status.sampledS ? this.requestFrame(track, this.newestFrame) : null;
  }

  requestOldestFrame(): PoseRequest | null {
    return this.frames.length > 1 ? { frame: this.frames[0], mode: "backtrack" } : null;
  }

  /** Return the middle frame between the track's last observation and `observation`, if that needs a sample. */
  requestEarlierFrame(track: Track, estimate: PoseEstimate | null, observation: Observation): PoseRequest | null {
    const last = track.status.observation;
    if (!last || !this.needsBisection(track, last, observation)) return null;
    const between = this.frames.filter(({ timeS }) => last.timeS < timeS && timeS < observation.timeS);
    if (!between.length) return null;
    const [middle, { roi }] = [between.length >> 1, track.estimate];
    const [frame, fraction] = [between[middle], (middle + 1) / (between.length + 1)];
    if (this.isCached(track, frame)) return { frame, mode: "cached" };
    return { frame, mode: "bisect", roi: observation.pose && estimate ? roi.interpolate(estimate.roi, fraction) : roi };
  }

  protected requestFrame(track: Track, frame: Frame): PoseRequest {
    return { frame, mode: this.isCached(track, frame) ? "cached" : "follow" };
  }

  protected isCached(track: Track, frame: Frame): boolean {
    return this.poseCache.isValid(track, frame);
  }

  protected isIdle({ status }: Track): boolean {
    return this.tracks.length > 1 && this.newestFrame.timeS - status.evidenceS > config.idleAfterS;
  }

  protected getSearchIntervalS(): number {
    const seen = this.tracks.filter(({ status }) => status.isSeen);
    if (seen.some(({ status }) => status.isInSkill)) return this.intervalS * config.holdingSearchFactor;
    return this.intervalS * (seen.length ? config.idleSearchFactor : config.emptySearchFactor);
  }

  protected needsBisection({ status }: Track, before: Observation, after: Observation): boolean {
    const gapS = after.timeS - before.timeS;
    if (before.label !== after.label) {
      const changes = before.probabilities.map((value, label) => Math.abs(value - after.probabilities[label]));
      const resolutionS = status.hold ? config.holdingTieResolutionS : config.tieResolutionS;
      return gapS > resolutionS || Math.max(...changes) > config.tieMargin;
    }
    if (!after.label && this.canHideShortHold(before, after)) return true;
    if (gapS <= config.historyResolutionS || !before.pose || !after.pose) return false;
    if (after.label && after.probabilities[0] > before.probabilities[0] + config.minFade) return true;
    if (after.label && status.heldS > config.establishedAfterS) return false;
    const isNearSkill = after.restProbability > config.nearSkillProbability;
    return isNearSkill && measureDisplacement(before.pose, after.pose) > config.minDisplacement;
  }

  /** Return whether a minimum hold below the sample interval needs another sample, near a skill or in movement. */
  private canHideShortHold(before: Observation, after: Observation): boolean {
    if (!before.pose || !after.pose || this.minHoldS >= this.intervalS) return false;
    if (after.timeS - before.timeS <= Math.max(this.minHoldS / 2, config.minIntervalS) + TIME_TOLERANCE_S) return false;
    return !(before.isFar && after.isFar) || measureDisplacement(before.pose, after.pose) > config.minDisplacement;
  }
}

/** Return how far the visible joints have moved about their centre, in body radii. */
function measureDisplacement(before: Pose, after: Pose): number {
  const [oldPoints, newPoints] = [before, after].map((pose) => {
    const points = BODY.map((index) => getJoint(pose, index));
    const [centreX, centreY] = [0, 1].map((axis) => mean(points.map((point) => point[axis])));
    return points.map(([x, y]): Point => [x - centreX, y - centreY]);
  });
  const weights = BODY.map((index) => after.landmarks[4 * index + 3] + 1e-3);
  const squares = weights.map((weight, index) => weight * measureDistance(oldPoints[index], newPoints[index]) ** 2);
  return Math.sqrt(sum(squares) / sum(weights) / Math.max(mean(newPoints.map(([x, y]) => x * x + y * y)), 1e-6));
}
