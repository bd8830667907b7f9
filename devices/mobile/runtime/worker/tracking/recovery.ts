/** Recovery of a track that is drifting or lost: a stale ROI is estimated again, and a poor pose runs the detector. */

import { OCCLUSION_CONFIG, TRACKER_CONFIG as config } from "../config.js";
import { findMin } from "../math.js";
import { type PoseEstimate, Roi } from "../pose/backend.js";
import type { PoseRequest } from "../sampling/sampler.js";
import type { Frame } from "../sources/frame.js";
import type { Track } from "../track.js";
import { DEFAULT_THRESHOLDS, type PoseEstimator, STRICT_THRESHOLDS } from "./estimator.js";

const getQuality = (estimate: PoseEstimate | null) => estimate?.quality ?? 0;

export class TrackRecovery {
  constructor(private readonly estimator: PoseEstimator) {}

  /** Return `estimate` or a better one. With `isFar`, the person stays far from any skill, and less is spent. */
  async recoverPose(track: Track, { frame, mode }: PoseRequest, estimate: PoseEstimate | null, isFar: boolean) {
    if (mode === "follow") return this.recoverAfterStep(track, frame, estimate, isFar);
    if (mode !== "predict" && mode !== "predict_once") return estimate;
    return this.recoverAfterDecay(track, frame, estimate, mode === "predict_once");
  }

  /** Move a track that has locked on to a wrong pose, if the search has found a clearly better one. */
  correctTrack(track: Track, estimate: PoseEstimate): void {
    if (track.status.isInSkill || estimate.quality <= track.estimate.quality + config.minQualityGain) return;
    track.previousEstimate = track.estimate = estimate;
    track.cacheReference = undefined;
  }

  /** Return whether the person has been unseen for too long. One who is behind an occluder gets longer. */
  isExpired({ status: { unseenSinceS, sampledS }, occluderS }: Track): boolean {
    if (unseenSinceS === undefined) return false;
    const isOccluded = occluderS > unseenSinceS - OCCLUSION_CONFIG.occluderMemoryS;
    return sampledS - unseenSinceS >= (isOccluded ? OCCLUSION_CONFIG.maxOccludedAgeS : config.maxTrackAgeS);
  }

  /** Between distant samples, the body may have left the ROI. */
  private async recoverAfterStep(track: Track, frame: Frame, estimate: PoseEstimate | null, isFar: boolean) {
    const lag = estimate?.roi.measureDistance(track.estimate.roi) ?? 0;
    let maxLag = track.status.hold ? config.maxHoldingLag : config.maxNearLag;
    if (isFar && getQuality(estimate) >= config.minPoseQuality) maxLag = config.maxFarLag;
    if (estimate && lag > maxLag) {
      estimate = await this.estimator.estimatePose(frame, estimate.roi, [config.convergedDistance]);
    }
    const quality = getQuality(estimate);
    const hasDrifted = lag > config.maxHoldingLag || quality < track.estimate.quality - config.minQualityGain;
    const needsDetector = quality < config.redetectionQuality && hasDrifted;
    return needsDetector ? this.redetect(track, frame, estimate, DEFAULT_THRESHOLDS) : estimate;
  }

  /** Between close samples, quality decays in small steps. An overloaded device accepts any valid pose. */
  private async recoverAfterDecay(track: Track, frame: Frame, estimate: PoseEstimate | null, isOverloaded: boolean) {
    const [quality, lastQuality, { minPoseQuality }] = [getQuality(estimate), track.estimate.quality, config];
    const hasTurnedPoor = quality < minPoseQuality && minPoseQuality <= lastQuality;
    const minQuality = isOverloaded ? minPoseQuality : config.redetectionQuality;
    let hasDrifted = hasTurnedPoor || quality < Math.min(minQuality, lastQuality - config.minQualityGain);
    if (isOverloaded && estimate && !track.status.hold) {
      if (hasTurnedPoor) return { ...estimate, isConverged: false }; // it may recover by the next sample
      hasDrifted = Math.max(quality, lastQuality) < minPoseQuality && minPoseQuality <= track.previousEstimate.quality;
    }
    return hasDrifted ? this.redetect(track, frame, estimate, isOverloaded ? [] : STRICT_THRESHOLDS) : estimate;
  }

  /** Return the better of `estimate` and the pose of the detection that is nearest to the track. */
  private async redetect(track: Track, frame: Frame, estimate: PoseEstimate | null, thresholds: readonly number[]) {
    const { roi } = track.estimate;
    const surroundings = new Roi(roi.xPx, roi.yPx, config.redetectionScale * roi.sidePx);
    const detections = track.status.isSeen ? await this.estimator.detectPeople(frame, surroundings) : [];
    if (!detections.length) return estimate;
    const nearest = findMin(detections, (detection) => roi.measureDistance(detection));
    const candidate = await this.estimator.estimatePose(frame, nearest, thresholds);
    return getQuality(candidate) > getQuality(estimate) ? candidate : estimate;
  }
}
