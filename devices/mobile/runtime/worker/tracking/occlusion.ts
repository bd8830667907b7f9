/** Occlusion during a hold: telling the athlete's exit from the pose of somebody who passes in front. */

import { OCCLUSION_CONFIG as config, TRACKER_CONFIG } from "../config.js";
import { BODY, MIRRORED } from "../constants.js";
import { type Box, measureDistance, type Point } from "../math.js";
import type { PoseEstimate } from "../pose/backend.js";
import type { MotionEstimator } from "../sampling/motion.js";
import type { Frame } from "../sources/frame.js";
import type { Track } from "../track.js";
import { getJoint, type Observation } from "../types.js";

/** Compares each sample with the track's `holdReference`, and does nothing for a track without one. */
export class OcclusionDetector {
  constructor(private readonly motion: MotionEstimator) {}

  /** Return whether a pose that would end a hold is poor, has jumped, or moves joints that have not moved. */
  isIdentitySwitch(track: Track, frame: Frame, estimate: PoseEstimate, observation: Observation): boolean {
    const { status, holdReference } = track;
    if (!holdReference || !observation.pose || observation.label) return false;
    const exitSpeed = status.isSeen && !status.isInSkill ? config.exitSpeed : 0;
    const maxJump = TRACKER_CONFIG.maxJump + exitSpeed * (frame.timeS - status.sampledS);
    const isPoor = estimate.quality < TRACKER_CONFIG.minPoseQuality;
    if (isPoor || estimate.roi.measureDistance(track.estimate.roi) > maxJump) return true;
    const { estimate: held, thumbnail } = holdReference;
    const countStatic = (pointsPx: Point[]) => this.motion.countStaticPoints(thumbnail, frame, pointsPx);
    const heldPx = BODY.map((joint) => getJoint(held.pose, joint));
    const vacatedPx = heldPx.filter((point, index) => {
      const joints = [BODY[index], MIRRORED[BODY[index]]].map((joint) => getJoint(estimate.pose, joint));
      return joints.every((joint) => measureDistance(point, joint) > config.minJointDisplacement * held.roi.sidePx);
    });
    if (frame.timeS - track.occluderS < config.occluderMemoryS || this.hasOccluder(track, frame, estimate)) {
      if (vacatedPx.length < config.minExitJoints || countStatic(vacatedPx) || !observation.isFar) return true;
    }
    const checkedPx = status.isSeen ? vacatedPx : heldPx;
    return countStatic(checkedPx) >= Math.max(config.minStaticJoints, checkedPx.length / config.staticJointDivisor);
  }

  /** Record occluders and the hold's reference. An unseen track returns to where it last showed the hold. */
  updateTrack(track: Track, frame: Frame, observation: Observation): void {
    if (this.hasOccluder(track, frame, track.estimate)) track.occluderS = frame.timeS;
    if (!observation.pose) track.estimate = track.holdReference?.estimate ?? track.estimate;
    else if (!track.status.hold) track.holdReference = undefined;
    else if (observation.label) track.holdReference = { estimate: track.estimate, thumbnail: frame.thumbnail };
  }

  private hasOccluder({ holdReference }: Track, frame: Frame, estimate: PoseEstimate): boolean {
    if (!holdReference) return false;
    const { xPx, yPx, sidePx } = holdReference.estimate.roi;
    const box: Box = [xPx - sidePx / 2, yPx - sidePx / 2, xPx + sidePx / 2, yPx + sidePx / 2];
    return this.motion.hasOccluder(holdReference.thumbnail, frame, box, [holdReference.estimate.box, estimate.box]);
  }
}
