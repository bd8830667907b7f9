/** The classifier with one person's pose history. */

import type { Flaw } from "../../types.js";
import { SEGMENTER_CONFIG as config } from "../config.js";
import { argmax } from "../math.js";
import type { Observation, Pose } from "../types.js";
import { type Classifier, PoseHistory } from "./classifier.js";

export class TrackClassifier {
  readonly noneProbabilities: Float32Array;
  private readonly history: PoseHistory;
  private lastPose?: Pose;

  constructor(
    readonly model: Classifier,
    readonly trackId: number,
  ) {
    this.noneProbabilities = Float32Array.from(model.bundle.labels, (_, label) => (label ? 0 : 1));
    this.history = new PoseHistory(model.bundle);
  }

  /** Return what `pose` would mean if it came next. The history is not changed. */
  async classify(timeS: number, pose: Pose | null, flaw: Flaw | null = null): Promise<Observation> {
    const window = pose && !flaw && this.history.buildWindow(pose);
    const probabilities = window ? await this.model.predict(window) : this.noneProbabilities;
    const label = argmax(probabilities);
    return { track: this.trackId, timeS, pose, probabilities, label, flaw, restProbability: 0, isFar: false };
  }

  /** Return `observation` with how close its pose is to a skill, if the task samples by that. */
  async addRestProbability(observation: Observation): Promise<Observation> {
    if (!observation.pose || this.model.bundle.task.sampling === "uniform") return observation;
    const restProbability = await this.computeRestProbability(observation.pose);
    return { ...observation, restProbability, isFar: restProbability < config.minSkillProbability };
  }

  async isFar(pose: Pose): Promise<boolean> {
    return (await this.computeRestProbability(pose)) < config.minSkillProbability;
  }

  updateHistory({ pose }: Observation): void {
    if (pose) this.history.add((this.lastPose = pose));
  }

  /** Return a delayed classifier's output for the last poses, as if the body had stopped, or null once it is done. */
  async extrapolate(timeS: number): Promise<Float32Array | null> {
    if (!this.lastPose || timeS - this.lastPose.timeS > this.model.bundle.delayS) return null;
    const stopped = { ...this.lastPose, timeS };
    this.history.add(stopped);
    return this.model.predict(this.history.buildWindow(stopped));
  }

  private async computeRestProbability(pose: Pose): Promise<number> {
    return 1 - (await this.model.predict(this.model.buildRestWindow(pose)))[0];
  }
}
