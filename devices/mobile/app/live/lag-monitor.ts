/** Detect whether the phone is too slow to time holds live. */

const MAX_LATENCY_S = 0.3; // a frame with a higher latency is late; this is about three poses a second
const WINDOW_S = 6;
const SLOW_FRACTION = 0.6; // the fraction of a window that is spent on late frames
const RECOVERED_FRACTION = 0.2;

export class LagMonitor {
  isSlow = false;
  private windowStartS?: number;
  private lateS = 0;

  /** Record that the frame captured at `frameS` was processed at `nowS`, and return whether `isSlow` changed. */
  recordFrame(frameS: number, nowS: number): boolean {
    if (!Number.isFinite(frameS)) return false;
    if (this.windowStartS === undefined)
      this.windowStartS = nowS; // the first frame is excluded, because it needs a full person search
    else if (nowS - frameS > MAX_LATENCY_S) this.lateS += nowS - frameS;
    if (nowS - this.windowStartS < WINDOW_S) return false;
    const wasSlow = this.isSlow;
    this.isSlow = this.lateS / (nowS - this.windowStartS) > (wasSlow ? RECOVERED_FRACTION : SLOW_FRACTION);
    [this.windowStartS, this.lateS] = [nowS, 0];
    return this.isSlow !== wasSlow;
  }
}
