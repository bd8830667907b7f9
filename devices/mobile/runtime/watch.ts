/** Pushes the newest frame of a playing video to the runtime, and ends every hold at a gap. */

import type { PoseClock } from "./index.js";
import type { Update } from "./types.js";

export function watch(
  clock: PoseClock,
  video: HTMLVideoElement,
  onUpdate: (update: Update) => void,
  onError: (error: unknown) => void,
): () => Promise<void> {
  const subscription = new AbortController();
  const { signal } = subscription;
  let queue = Promise.resolve();
  let newestS: number | undefined; // the time of the displayed frame, if that has not been pushed
  let previous: { timeS: number; index: number; intervalS: number } | undefined; // the last frame callback
  let pushedS = -Infinity;
  let isInGap = false;
  let pendingGapCount = 0;
  let stallTimer: ReturnType<typeof setTimeout> | undefined;

  function enqueue(step: () => Promise<void>): void {
    queue = queue.then(step).catch((error: unknown) => {
      if (signal.aborted) return;
      unsubscribe();
      onError(error);
    });
  }

  async function pushNewest(): Promise<void> {
    if (pendingGapCount) return; // the newest frame follows a gap, so the holds must end first
    const timeS = newestS;
    newestS = undefined;
    if (timeS === undefined || timeS <= pushedS || video.readyState < video.HAVE_CURRENT_DATA) return;
    pushedS = timeS;
    onUpdate(await clock.push(video, timeS, previous?.index));
  }

  function expectFrame(): void {
    clearTimeout(stallTimer);
    stallTimer = setTimeout(startGap, 1000 * clock.about.maxGap);
    callbackId = video.requestVideoFrameCallback(onFrame);
  }

  function onFrame(nowMs: number, { presentedFrames: index }: VideoFrameCallbackMetadata): void {
    expectFrame();
    if (document.hidden || video.paused) return;
    const timeS = nowMs / 1000;
    let intervalS = 0;
    if (previous && !isInGap) {
      const [elapsedS, frameCount] = [timeS - previous.timeS, Math.max(index - previous.index, 1)];
      // Frames that were presented while the main thread was busy get no callback, and are not part of a gap.
      if (elapsedS - (frameCount - 1) * previous.intervalS > clock.about.maxCameraGap) startGap();
      else intervalS = elapsedS / frameCount;
    }
    previous = { timeS, index, intervalS };
    isInGap = false;
    if (newestS === undefined) enqueue(pushNewest);
    newestS = timeS;
  }

  function startGap(): void {
    const gap = document.hidden ? "hidden" : "stalled";
    if (isInGap) return;
    isInGap = true;
    newestS = undefined;
    pendingGapCount++;
    enqueue(async () => {
      pendingGapCount--;
      onUpdate({ ...(await clock.endHolds()), gap });
    });
  }

  function unsubscribe(): void {
    subscription.abort();
    newestS = undefined;
    clearTimeout(stallTimer);
    video.cancelVideoFrameCallback(callbackId);
  }

  let callbackId = 0;
  expectFrame();
  document.addEventListener(
    "visibilitychange",
    () => {
      if (document.hidden) startGap();
    },
    { signal },
  );
  for (const name of ["pause", "seeking", "emptied"]) video.addEventListener(name, startGap, { signal });
  for (const track of video.srcObject instanceof MediaStream ? video.srcObject.getVideoTracks() : []) {
    for (const name of ["mute", "ended"]) track.addEventListener(name, startGap, { signal });
  }

  return async () => {
    if (signal.aborted) return;
    unsubscribe();
    await queue;
    onUpdate(await clock.endHolds());
  };
}
