/** From a person's recent poses to the probability of each label. */

import type { Bundle } from "../formats/bundle.js";
import { findMin, range } from "../math.js";
import type { Model, Outputs } from "../pose/litert.js";
import type { Pose } from "../types.js";

/** One person's past poses, spaced so that they cover the same time at any frame rate. */
export class PoseHistory {
  private past: Pose[] = [];

  constructor(private readonly bundle: Bundle) {}

  add(pose: Pose): void {
    if (this.past.length && pose.timeS - this.past[0].timeS < this.bundle.minGapS) return;
    this.past = [pose, ...this.past].slice(0, this.bundle.poseCount - 1);
  }

  /** Return the classifier's input for a new pose: newest first, and padded with the oldest. */
  buildWindow(pose: Pose): Pose[] {
    const poses = [pose, ...this.past];
    return range(this.bundle.poseCount).map((index) => poses[Math.min(index, poses.length - 1)]);
  }
}

export class Classifier {
  constructor(
    readonly bundle: Bundle,
    private readonly model: Model,
  ) {}

  async predict(window: readonly Pose[]): Promise<Float32Array> {
    return (await this.run(window))([1, this.bundle.labels.length]);
  }

  /** Return the input that one pose would give if it were kept still. */
  buildRestWindow({ landmarks }: Pose): Pose[] {
    return range(this.bundle.poseCount).map((index) => ({ timeS: -index * this.bundle.minGapS, landmarks }));
  }

  /** Return the likeliest of a label's variants over `poses`. The model runs once for each distinct pose. */
  async predictVariant(label: number, poses: readonly Pose[]): Promise<string | null> {
    const { variants } = this.bundle.labels[label];
    if (!variants.length) return null;
    const allVariants = [...new Set(this.bundle.labels.flatMap((other) => other.variants))].sort();
    let votes = allVariants.map(() => 0);
    for (const pose of new Set(poses)) {
      const probabilities = (await this.run(this.buildRestWindow(pose)))([1, 1, votes.length]);
      const count = poses.filter((other) => other === pose).length;
      votes = votes.map((vote, index) => vote + count * probabilities[index]);
    }
    return findMin(variants, (variant) => -votes[allVariants.indexOf(variant)]);
  }

  run(window: readonly Pose[]): Promise<Outputs> {
    const landmarks = new Float32Array(window.length * window[0].landmarks.length);
    for (const [index, pose] of window.entries()) landmarks.set(pose.landmarks, index * pose.landmarks.length);
    const agesS = Float32Array.from(window, (pose) => window[0].timeS - pose.timeS);
    return this.model.run(landmarks, agesS);
  }
}
