/** Creating, following and removing tracks. */

import { TRACKER_CONFIG as config } from "../config.js";
import type { Engine } from "../engine.js";
import type { PoseEstimate, Roi } from "../pose/backend.js";
import type { PoseRequest } from "../sampling/sampler.js";
import type { Frame } from "../sources/frame.js";
import { Track } from "../track.js";
import type { Observation } from "../types.js";
import { DEFAULT_THRESHOLDS, isSamePerson, PoseEstimator, STRICT_THRESHOLDS } from "./estimator.js";
import { OcclusionDetector } from "./occlusion.js";
import { TrackRecovery } from "./recovery.js";
import { PersonSearch } from "./search.js";

export class Tracker {
  readonly tracks: Track[] = [];
  readonly occlusion: OcclusionDetector;
  readonly recovery: TrackRecovery;
  private readonly estimator: PoseEstimator;
  private readonly search: PersonSearch;

  constructor(
    private readonly engine: Engine,
    private readonly createTrackId: () => number,
    isLive: boolean,
  ) {
    this.estimator = new PoseEstimator(engine.backend, engine.zone);
    this.search = new PersonSearch(engine.zone, engine.motion, isLive);
    this.occlusion = new OcclusionDetector(engine.motion);
    this.recovery = new TrackRecovery(this.estimator);
  }

  /** Run one search, and yield a new track for each new person. */
  async *detectPeople(frame: Frame): AsyncGenerator<Track> {
    const knownBoxes = this.tracks.filter(({ status }) => status.isSeen).map(({ estimate }) => estimate.box);
    for (const detectionRoi of this.search.generateRois(frame, knownBoxes)) {
      for (const roi of await this.estimator.detectPeople(frame, detectionRoi)) {
        const track = await this.createTrack(frame, roi);
        if (!track) continue;
        this.tracks.push(track);
        yield track;
        knownBoxes.push(track.estimate.box);
      }
    }
  }

  async estimatePose(track: Track, { frame, mode, roi = track.estimate.roi }: PoseRequest) {
    const { estimate, status } = track;
    if (mode === "cached") return { ...estimate, pose: { ...estimate.pose, timeS: frame.timeS }, isCached: true };
    const bisect = status.hold ? DEFAULT_THRESHOLDS : [config.entryDistance, config.convergedDistance];
    const thresholds = {
      follow: [],
      predict: STRICT_THRESHOLDS,
      predict_once: [],
      bisect,
      backtrack: DEFAULT_THRESHOLDS,
    };
    return this.estimator.estimatePose(
      frame,
      mode.startsWith("predict") ? predictRoi(track, frame) : roi,
      thresholds[mode],
    );
  }

  /** Record a sample that the segmenter has taken. */
  updateTrack(track: Track, frame: Frame, estimate: PoseEstimate | null, observation: Observation): void {
    if (observation.pose && estimate) [track.previousEstimate, track.estimate] = [track.estimate, estimate];
    if (this.engine.bundle.task.validatesPoses) this.occlusion.updateTrack(track, frame, observation);
  }

  isTimedByAnother(track: Track): boolean {
    return this.tracks.some((other) => other.status.hold && isSamePerson(track.estimate, other.estimate));
  }

  /** Remove expired, duplicate and excess tracks. Yield each with the time up to which its hold counts. */
  *removeTracks(nowS: number): Generator<[Track, number]> {
    const distinct: Track[] = [];
    for (const track of [...this.tracks].sort((a, b) => getPrecedence(a) - getPrecedence(b) || a.id - b.id)) {
      const others = distinct.filter(({ status }) => status.isSeen || track.status.isInSkill);
      const isDuplicate = others.some((other) => isSamePerson(track.estimate, other.estimate));
      if (!this.recovery.isExpired(track) && !isDuplicate) distinct.push(track);
    }
    distinct.sort((a, b) => b.status.evidenceS - a.status.evidenceS || b.id - a.id);
    for (const track of this.tracks.filter((other) => !distinct.slice(0, config.maxTracks).includes(other))) {
      this.tracks.splice(this.tracks.indexOf(track), 1);
      const isExpired = this.recovery.isExpired(track);
      if (isExpired) this.search.restartSweep();
      yield [track, track.status.hold && !isExpired && !distinct.includes(track) ? track.status.hold.start : nowS];
    }
  }

  /** Return a new track for a detection, unless it shows nobody or a person who has one. */
  private async createTrack(frame: Frame, roi: Roi): Promise<Track | null> {
    const seen = this.tracks.filter(({ status }) => status.isSeen);
    const estimate = !seen.some((track) => isNear(track, roi)) && (await this.estimator.estimateNewPerson(frame, roi));
    if (!estimate) return null;
    const existing = seen.find((track) => isSamePerson(estimate, track.estimate));
    if (existing) this.recovery.correctTrack(existing, estimate);
    return existing ? null : new Track(this.createTrackId(), estimate);
  }
}

function isNear({ status, estimate }: Track, roi: Roi): boolean {
  const isReliable = status.isInSkill || estimate.quality >= config.goodQuality;
  return roi.measureDistance(estimate.roi) < (isReliable ? config.maxJump : config.samePersonDistance);
}

/** Extrapolate linearly from the last two ROIs, since the model's own ROI lags a rotating body. */
function predictRoi({ status, previousEstimate: previous, estimate: last }: Track, { timeS }: Frame): Roi {
  const isMoving = status.isSeen && previous.roi.measureDistance(last.roi) > config.minRoiMotion;
  const isRecent = timeS - previous.pose.timeS < config.maxPredictionAgeS;
  const isInOrder = timeS > last.pose.timeS && last.pose.timeS > previous.pose.timeS;
  return isMoving && isRecent && isInOrder ? previous.roi.interpolate(last.roi, 1 + config.predictionGain) : last.roi;
}

/** Of two tracks on one person, the one with the lower value stays: the longer hold. */
function getPrecedence({ status }: Track): number {
  return status.hold?.start ?? (status.isInSkill ? status.sampledS : Infinity);
}
