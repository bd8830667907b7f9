/** The choice of sampler. */

import type { Engine } from "../engine.js";
import { LiveSampler } from "./live_sampler.js";
import { FrameSampler } from "./sampler.js";
import { UniformSampler } from "./uniform_sampler.js";

export function createSampler({ bundle, motion, minHoldS }: Engine, isLive: boolean): FrameSampler {
  const Sampler = bundle.task.sampling === "uniform" ? UniformSampler : isLive ? LiveSampler : FrameSampler;
  return new Sampler(motion, bundle.sampleIntervalS, minHoldS);
}
