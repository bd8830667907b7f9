/** Reuse of a person's last pose while their part of the image is unchanged. */

import { SAMPLER_CONFIG as config } from "../config.js";
import type { PoseEstimate } from "../pose/backend.js";
import type { Frame } from "../sources/frame.js";
import type { Track } from "../track.js";
import type { Observation } from "../types.js";
import type { MotionEstimator } from "./motion.js";

export class PoseCache {
  constructor(private readonly motion: MotionEstimator) {}

  /** Return whether the track's last converged pose still describes `frame`. */
  isValid(track: Track, frame: Frame): boolean {
    return this.measureChange(track, frame) <= (track.status.isFar ? config.maxFarChange : config.maxStillChange);
  }

  /** Return whether the person is confidently in a hold, and has at most trembled since the cached pose. */
  isSteady(track: Track, frame: Frame): boolean {
    const isHolding = track.status.heldS > config.steadyAfterS && !track.status.isUncertain;
    return isHolding && this.measureChange(track, frame) < config.maxSteadyChange;
  }

  /** Return whether the last sample gave a valid pose, converged or not, and nothing has moved since. */
  hasStopped({ validThumbnail, estimate }: Track, frame: Frame): boolean {
    return !!validThumbnail && this.motion.measureChange(validThumbnail, frame, estimate.box) <= config.maxStillChange;
  }

  updateTrack(track: Track, { timeS, thumbnail }: Frame, estimate: PoseEstimate | null, { pose, flaw }: Observation) {
    track.validThumbnail = pose && !flaw && !estimate?.isCached ? thumbnail : undefined;
    if (!estimate?.isCached) track.cacheReference = pose && estimate?.isConverged ? { timeS, thumbnail } : undefined;
  }

  private measureChange({ cacheReference, estimate }: Track, frame: Frame): number {
    if (!cacheReference || frame.timeS - cacheReference.timeS > config.maxCacheAgeS) return 1;
    return this.motion.measureChange(cacheReference.thumbnail, frame, estimate.box);
  }
}
