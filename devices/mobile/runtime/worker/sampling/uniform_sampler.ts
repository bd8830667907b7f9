/** Uniform sampling, for fast movements that can come at any time. */

import { SAMPLER_CONFIG as config } from "../config.js";
import { TIME_TOLERANCE_S } from "../constants.js";
import type { Track } from "../track.js";
import { FrameSampler } from "./sampler.js";

export class UniformSampler extends FrameSampler {
  override isDue = ({ status }: Track) => this.newestFrame.timeS - status.sampledS >= this.intervalS - TIME_TOLERANCE_S;
  override requestOldestFrame = () => null;
  protected override needsBisection = () => false;

  protected override getSearchIntervalS(): number {
    return this.tracks.some(({ status }) => status.isSeen) ? config.uniformSearchS : config.uniformEmptySearchS;
  }
}
