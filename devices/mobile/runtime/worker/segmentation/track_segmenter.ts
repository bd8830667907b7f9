/** One person's segmenter: streaming Viterbi, then boundary refinement and the minimum hold. */

import type { HoldEvent, Segment } from "../../types.js";
import type { TrackClassifier } from "../classification/track_classifier.js";
import { SEGMENTER_CONFIG as config } from "../config.js";
import type { Bundle } from "../formats/bundle.js";
import { sum } from "../math.js";
import { measureForm } from "../metrics/form.js";
import type { TrackStatus } from "../track.js";
import { type Observation, type SeenObservation, withTimes } from "../types.js";
import { refineEndS, refineStartS } from "./boundaries.js";
import { isLongEnough, SegmentEventEmitter } from "./events.js";

export interface Listener {
  onObservation?(observation: Observation): void;
  onEvent(event: HoldEvent): void;
}

export class TrackSegmenter {
  readonly emitter: SegmentEventEmitter;
  observation?: Observation; // the latest
  private seen: SeenObservation[] = []; // from before any unfinished hold
  private unseenSinceS?: number;
  private firstS = Infinity;
  private noSkillSinceS = Infinity;
  private evidenceS = -Infinity;
  private lastEndS = -Infinity;
  private readonly bundle: Bundle;
  private readonly unseenProbabilities: Float32Array;

  constructor(
    private readonly classifier: TrackClassifier,
    private readonly minHoldS: number,
    private readonly listener: Listener,
    isLive: boolean,
  ) {
    const { costs, labelIds, task } = (this.bundle = classifier.model.bundle);
    const edgeStepS = isLive && task.hasClock ? config.liveEdgeStepS : costs.edgeStepS;
    this.emitter = new SegmentEventEmitter(labelIds, { ...costs, edgeStepS }, classifier.trackId);
    const skillOdds = (labelIds.length - 1) ** (1 - costs.whichWeight); // as the segmenter weighs even odds
    const odds = classifier.noneProbabilities.map((isNone) => (isNone ? config.unseenNoneOdds * skillOdds : 1));
    this.unseenProbabilities = odds.map((value) => value / sum(odds));
  }

  async push(observation: Observation): Promise<void> {
    const { timeS, pose, probabilities } = (this.observation = observation);
    this.listener.onObservation?.(observation);
    this.firstS = Math.min(this.firstS, timeS);
    this.noSkillSinceS = observation.label ? Infinity : Math.min(this.noSkillSinceS, timeS);
    this.unseenSinceS = pose ? undefined : (this.unseenSinceS ?? timeS);
    if (!pose) return this.decode(timeS, await this.getUnseenProbabilities(timeS));
    if (1 - probabilities[0] > config.minEvidenceProbability) this.evidenceS = timeS;
    this.keepObservation({ ...observation, pose });
    return this.decode(timeS, probabilities);
  }

  /** Return the feedback for the sampler and tracker. `canFinish` is about an observation at `nextTimeS`. */
  getStatus(nextTimeS?: number): TrackStatus {
    const { observation, unseenSinceS, evidenceS, emitter } = this;
    const isInSkill = Boolean(this.seen.at(-1)?.label);
    return {
      observation,
      sampledS: observation?.timeS ?? -Infinity,
      isSeen: unseenSinceS === undefined,
      unseenSinceS,
      evidenceS,
      isInSkill,
      isFar: !!observation?.isFar && observation.flaw !== "poor",
      isUncertain: !!observation && observation.probabilities[observation.label] < config.minCertainProbability,
      hold: emitter.current,
      heldS: emitter.current && isInSkill ? emitter.current.duration : 0,
      isEnding: emitter.isEnding,
      canFinish: nextTimeS !== undefined && emitter.canFinish(nextTimeS),
    };
  }

  /** Return `nowS`, or for an unseen person the time at which they last showed a skill. */
  getClockTimeS(nowS: number): number {
    return this.unseenSinceS === undefined || !this.bundle.task.hasClock ? nowS : this.noSkillSinceS;
  }

  /** End the track, after flushing a delayed classifier. Nothing after `maxEndS` counts as held. */
  async close(nowS: number, maxEndS = Infinity): Promise<void> {
    this.listener.onObservation?.(await this.classifier.classify(nowS, null));
    const { delayS, minGapS } = this.bundle;
    for (let step = 1; this.observation && maxEndS >= nowS && step <= delayS / minGapS; step++) {
      const timeS = this.observation.timeS + step * minGapS;
      await this.decode(timeS, await this.getUnseenProbabilities(timeS));
    }
    await this.finalizeEvents(this.emitter.close(Math.min(maxEndS, this.getClockTimeS(nowS))));
  }

  private async decode(timeS: number, probabilities: Float32Array): Promise<void> {
    const targetS = timeS - this.bundle.delayS;
    if (targetS >= this.firstS) await this.finalizeEvents(this.emitter.push(targetS, probabilities));
  }

  private async getUnseenProbabilities(timeS: number): Promise<Float32Array> {
    const isBridged = this.emitter.current && this.bundle.task.hasClock;
    const extrapolated = await this.classifier.extrapolate(timeS);
    return extrapolated ?? (isBridged ? this.unseenProbabilities : this.classifier.noneProbabilities);
  }

  private keepObservation(observation: SeenObservation): void {
    const openS = Math.min(this.emitter.openSinceS, observation.timeS - this.bundle.costs.maxLagS);
    const seen = [...this.seen.filter(({ timeS }) => timeS >= openS - config.contextS), observation];
    const edgeCount = Math.floor(config.maxKeptObservations / 5); // both ends are kept whole
    const isKept = (index: number) => index < edgeCount || index >= seen.length - edgeCount || (index - edgeCount) % 2;
    this.seen = seen.length > config.maxKeptObservations ? seen.filter((_, index) => isKept(index)) : seen;
  }

  private async finalizeEvents(events: readonly HoldEvent[]): Promise<void> {
    for (const event of events) {
      const finalEvents = event.kind === "end" ? await this.finalizeEnd(event.segment) : [event];
      for (const finalEvent of finalEvents) this.listener.onEvent(finalEvent);
    }
  }

  /** Refine a finished hold's boundaries and find its variant. A start that moves is withdrawn and sent again. */
  private async finalizeEnd(provisional: Segment): Promise<HoldEvent[]> {
    const startS = await refineStartS(provisional, this.seen, this.classifier.model, this.lastEndS);
    const hold = withTimes(provisional, startS, refineEndS(provisional, this.seen, this.bundle.costs));
    const withdrawal: HoldEvent = { kind: "withdraw", segment: provisional };
    if (!isLongEnough(hold, this.bundle.task.hasClock ? this.minHoldS : 0)) return [withdrawal];
    this.lastEndS = hold.end;
    const restart: HoldEvent[] = startS === provisional.start ? [] : [withdrawal, { kind: "start", segment: hold }];
    return [...restart, { kind: "end", segment: await measureForm(hold, this.seen, this.classifier.model) }];
  }
}
