/** The state that is kept for each person. It has no logic: the stages read and update it. */

import type { Segment } from "../types.js";
import type { PoseEstimate } from "./pose/backend.js";
import type { Plane } from "./sources/resampling.js";
import type { Observation } from "./types.js";

/** What the classifier and segmenter have concluded about a person. It is the pipeline's only feedback. */
export interface TrackStatus {
  readonly observation?: Observation;
  readonly sampledS: number;
  readonly isSeen: boolean;
  readonly unseenSinceS?: number;
  readonly evidenceS: number;
  readonly isInSkill: boolean;
  readonly isFar: boolean;
  readonly isUncertain: boolean;
  readonly hold?: Segment;
  readonly heldS: number;
  readonly isEnding: boolean;
  readonly canFinish: boolean;
}

export class Track {
  status!: TrackStatus; // the pipeline sets it as soon as the track is created
  previousEstimate: PoseEstimate;
  cacheReference?: { timeS: number; thumbnail: Plane };
  validThumbnail?: Plane;
  holdReference?: { estimate: PoseEstimate; thumbnail: Plane };
  occluderS = -Infinity;

  constructor(
    readonly id: number,
    public estimate: PoseEstimate,
  ) {
    this.previousEstimate = estimate;
  }
}
