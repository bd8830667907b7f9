/** Which pose estimates can show a skill. */

import type { Flaw } from "../../types.js";
import { TRACKER_CONFIG as config } from "../config.js";
import { ANKLES, KNEES } from "../constants.js";
import type { Size } from "../math.js";
import type { PoseEstimate } from "../pose/backend.js";
import type { Frame } from "../sources/frame.js";
import type { Track } from "../track.js";
import { getJoint, type Pose } from "../types.js";

type Result = [pose: Pose | null, reason: Flaw | null];

/** The pose is null if the person counts as unseen. Without `isStrict`, poor poses and hidden legs pass. */
export function validatePose(track: Track, frame: Frame, estimate: PoseEstimate | null, isStrict: boolean): Result {
  const minQuality = track.status.observation?.pose ? 0 : track.estimate.quality - config.maxGuessQualityDrop;
  if (!estimate || estimate.quality < minQuality) return [null, null];
  if (isStrict && areLegsOutside(estimate.pose, frame.sizeWh)) return [estimate.pose, "legs outside"];
  return [estimate.pose, isStrict && estimate.quality < config.minPoseQuality ? "poor" : null];
}

function areLegsOutside(pose: Pose, sizeWh: Size): boolean {
  return !KNEES.some((index, side) => {
    const [knee, ankle] = [getJoint(pose, index), getJoint(pose, ANKLES[side])];
    const shin = ankle.map((px, axis) => px + config.ankleMargin * (knee[axis] - px));
    return shin.every((px, axis) => 0 <= px && px <= sizeWh[axis]);
  });
}
