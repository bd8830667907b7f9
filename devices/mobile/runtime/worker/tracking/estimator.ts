/** The pose model, restricted to a zone, with ROI refinement. */

import { TRACKER_CONFIG as config } from "../config.js";
import { computeIou } from "../math.js";
import type { PoseBackend, PoseEstimate, Roi } from "../pose/backend.js";
import type { Frame } from "../sources/frame.js";
import type { Zone } from "../types.js";

export const DEFAULT_THRESHOLDS = [config.staleDistance, config.convergedDistance];
export const STRICT_THRESHOLDS = [config.convergedDistance, config.convergedDistance];

export class PoseEstimator {
  constructor(
    private readonly backend: PoseBackend,
    private readonly zone: Zone,
  ) {}

  async detectPeople(frame: Frame, detectionRoi: Roi): Promise<Roi[]> {
    const rois = await this.backend.detect(frame, detectionRoi);
    return rois.filter((roi) => this.isInZone(frame, roi, config.zoneMargin));
  }

  /** The model runs again for each threshold, while its output ROI is further than that from its input ROI. */
  async estimatePose(frame: Frame, roi: Roi, refinementThresholds: readonly number[]): Promise<PoseEstimate | null> {
    let estimate = await this.backend.estimate(frame, roi);
    for (const threshold of refinementThresholds) {
      if (!estimate || estimate.roi.measureDistance(roi) < threshold) break;
      roi = estimate.roi;
      estimate = await this.backend.estimate(frame, roi);
    }
    if (!estimate || !this.isInZone(frame, estimate.roi, config.zoneMargin)) return null;
    return { ...estimate, isConverged: estimate.roi.measureDistance(roi) < config.convergedDistance };
  }

  /** Return the pose in `roi` if it passes the stricter test for starting a track. */
  async estimateNewPerson(frame: Frame, roi: Roi): Promise<PoseEstimate | null> {
    const estimate = await this.estimatePose(frame, roi, DEFAULT_THRESHOLDS);
    const isPerson = estimate && estimate.quality >= config.minNewTrackQuality;
    return isPerson && this.isInZone(frame, estimate.roi, 0) ? estimate : null;
  }

  private isInZone(frame: Frame, roi: Roi, margin: number): boolean {
    return this.zone.contains(roi.centre, frame.sizeWh, margin * roi.sidePx);
  }
}

export function isSamePerson(first: PoseEstimate, second: PoseEstimate): boolean {
  return computeIou(first.box, second.box) > config.samePersonIou;
}
