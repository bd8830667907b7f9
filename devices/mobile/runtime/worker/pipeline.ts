/**
 * The pipeline's stages, in the order in which they run: sampling, tracking, classification and segmentation. Each
 * file is the port of the Python module with the same path, whose comments give the reasons.
 */

import { TrackClassifier } from "./classification/track_classifier.js";
import type { Engine } from "./engine.js";
import { getLast } from "./math.js";
import type { PoseEstimate } from "./pose/backend.js";
import { createSampler } from "./sampling/factory.js";
import type { FrameSampler, PoseRequest } from "./sampling/sampler.js";
import { type Listener, TrackSegmenter } from "./segmentation/track_segmenter.js";
import type { Frame } from "./sources/frame.js";
import type { Track } from "./track.js";
import { Tracker } from "./tracking/tracker.js";
import { validatePose } from "./tracking/validation.js";
import type { Observation } from "./types.js";

type Sample = [frame: Frame, estimate: PoseEstimate | null];

/** Turns one scene's frames into events, which go to `listener`. */
export class FramePipeline {
  readonly sampler: FrameSampler;
  readonly people = new Map<Track, PosePipeline>();
  private readonly tracker: Tracker;

  constructor(
    private readonly engine: Engine,
    createTrackId: () => number,
    private readonly listener: Listener,
    private readonly isLive: boolean,
  ) {
    this.sampler = createSampler(engine, isLive);
    this.tracker = new Tracker(engine, createTrackId, isLive);
  }

  async pushFrame(frame: Frame): Promise<void> {
    const { sampler, tracker } = this;
    for (const [track, { segmenter }] of this.people) {
      if (track.status.isEnding) track.status = segmenter.getStatus(frame.timeS);
    }
    sampler.addFrame(frame, tracker.tracks);

    const dueTracks = tracker.tracks.filter((track) => sampler.isDue(track));
    for (const track of dueTracks) await this.sampleTrack(track);
    if (tracker.tracks.length && !dueTracks.length) return; // only fresh poses tell known people from new ones

    for await (const track of sampler.claimSearch() ? tracker.detectPeople(frame) : []) {
      this.people.set(track, new PosePipeline(this.engine, track.id, this.listener, this.isLive));
      track.status = this.getPerson(track).segmenter.getStatus();
      await this.startTrack(track, frame);
    }
    for (const [track, endS] of tracker.removeTracks(frame.timeS)) {
      await this.getPerson(track).segmenter.close(frame.timeS, endS);
      this.people.delete(track);
    }
  }

  async close(endS: number): Promise<void> {
    for (const [track, { segmenter }] of this.people) {
      if (track.status.isInSkill || track.status.isUncertain || track.status.hold) await this.sampleTrack(track);
      await segmenter.close(endS);
    }
  }

  private getPerson(track: Track): PosePipeline {
    return this.people.get(track) as PosePipeline;
  }

  private async sampleTrack(track: Track): Promise<void> {
    const request = this.sampler.requestNewestFrame(track);
    if (request) await this.process(track, [await this.estimate(track, request)]);
  }

  /** Someone who is found already in a skill is also sampled in the past, to find where it started. */
  private async startTrack(track: Track, frame: Frame): Promise<void> {
    const pending: Sample[] = [[frame, track.estimate]];
    const request = this.sampler.requestOldestFrame();
    if (request && (await this.classify(track, ...pending[0])).label && !this.tracker.isTimedByAnother(track)) {
      pending.push(await this.estimate(track, request));
    }
    await this.process(track, pending);
  }

  /** Segment a stack of estimates, earliest first. The sampler adds frames where two observations disagree. */
  private async process(track: Track, pending: Sample[]): Promise<void> {
    while (pending.length) {
      const [frame, estimate] = getLast(pending);
      const observation = await this.classify(track, frame, estimate);
      const request = this.sampler.requestEarlierFrame(track, estimate, observation);
      if (request) {
        pending.push(await this.estimate(track, request));
        continue;
      }
      pending.pop();
      await this.getPerson(track).pushObservation(observation);
      track.status = this.getPerson(track).segmenter.getStatus();
      this.tracker.updateTrack(track, frame, estimate, observation);
      this.sampler.poseCache.updateTrack(track, frame, estimate, observation);
    }
  }

  private async estimate(track: Track, request: PoseRequest): Promise<Sample> {
    const estimate = await this.tracker.estimatePose(track, request);
    const isFar = !!estimate && track.status.isFar && (await this.getPerson(track).classifier.isFar(estimate.pose));
    return [request.frame, await this.tracker.recovery.recoverPose(track, request, estimate, isFar)];
  }

  private async classify(track: Track, frame: Frame, estimate: PoseEstimate | null): Promise<Observation> {
    const { classifier } = this.getPerson(track);
    const [pose, reason] = validatePose(track, frame, estimate, this.engine.bundle.task.validatesPoses);
    const observation = await classifier.addRestProbability(await classifier.classify(frame.timeS, pose, reason));
    const isSwitch = estimate && this.tracker.occlusion.isIdentitySwitch(track, frame, estimate, observation);
    if (isSwitch) return classifier.classify(frame.timeS, null);
    return estimate?.isCached && !estimate.isConverged ? { ...observation, hasStopped: true } : observation;
  }
}

/** The classifier and segmenter of one person. */
export class PosePipeline {
  readonly classifier: TrackClassifier;
  readonly segmenter: TrackSegmenter;

  constructor(engine: Engine, trackId: number, listener: Listener, isLive: boolean) {
    this.classifier = new TrackClassifier(engine.classifier, trackId);
    this.segmenter = new TrackSegmenter(this.classifier, engine.minHoldS, listener, isLive);
  }

  pushObservation(observation: Observation): Promise<void> {
    this.classifier.updateHistory(observation);
    return this.segmenter.push(observation);
  }
}
