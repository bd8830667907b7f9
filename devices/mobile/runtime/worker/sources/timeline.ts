/** Converts a file's timestamps to seconds that start at zero and only increase. */

import { RESTART_S } from "../constants.js";

export class Timeline {
  endS = 0; // when the last frame stops being shown
  private offsetS?: number;
  private lastS = 0;
  private stepS = 1 / 25; // FFmpeg's default, until a frame has a duration

  /** Return the next frame's time. A frame with a repeated or early timestamp follows the frame before it. */
  advance(timestampS: number, durationS: number): number {
    let timeS = this.endS;
    if (this.offsetS === undefined || timestampS + this.offsetS < this.lastS - RESTART_S) {
      this.offsetS = timeS - timestampS;
    } else if (timestampS + this.offsetS > this.lastS + 1e-6) timeS = timestampS + this.offsetS;
    if (durationS > 0) this.stepS = durationS;
    [this.lastS, this.endS] = [timeS, timeS + this.stepS];
    return timeS;
  }
}
