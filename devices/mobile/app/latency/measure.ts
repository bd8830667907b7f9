/** Measure this phone as `poseclock bench` does. docs/bench.md describes the result's format. */

import { type Options, PoseClock } from "../../runtime/index.js";
import { DisplayRecorder, type Span } from "./delays.js";
import { computePercentile, type Round, summarizeRealTime, summarizeRounds } from "./metrics.js";

const FORMAT = 1;
const ROUND_COUNT = 3; // the minimum with which a comparison can distinguish a change from noise

/** The contents of bench.json, which `poseclock package` writes. */
interface BenchMetadata {
  footage: string;
  truth: Span[] | null;
  options: string[];
  libraries: Record<string, string>;
}

type ProgressCallback = (fraction: number, step: string) => void;
export type Result = Awaited<ReturnType<typeof runBenchmark>>;

export async function runBenchmark(
  options: Options,
  video: HTMLVideoElement,
  reportProgress: ProgressCallback,
  signal: AbortSignal,
) {
  const {
    footage,
    truth,
    options: packagedOptions,
    libraries,
  } = (await (await fetch("bench.json")).json()) as BenchMetadata;
  const clip = await (await fetch("demo.mp4")).blob();

  /** Run `task` with a new worker, after one frame that measures the cold start. */
  async function withNewClock<Value>(task: (clock: PoseClock, coldStartS: number) => Promise<Value>): Promise<Value> {
    const startedMs = performance.now();
    const clock = await PoseClock.load("poseclock", options);
    try {
      await clock.push(video, 0);
      const coldStartS = (performance.now() - startedMs) / 1000;
      await clock.endHolds();
      return await task(clock, coldStartS);
    } finally {
      clock.dispose();
    }
  }

  video.src = URL.createObjectURL(clip);
  try {
    await video.play(); // iOS loads no frame until playback starts
    video.pause();
    const rounds: Round[] = [];
    while (rounds.length < ROUND_COUNT) {
      const onProgress = (fraction: number) => {
        reportProgress(
          (rounds.length + fraction) / (ROUND_COUNT + 1),
          `Timing the stages, round ${rounds.length + 1} of ${ROUND_COUNT}`,
        );
      };
      onProgress(0);
      rounds.push(
        await withNewClock(async (clock, coldStartS) => ({
          ...(await clock.timeStages(clip, { onProgress, signal })),
          coldStartS,
        })),
      );
    }
    const onPlayed = (fraction: number) => {
      reportProgress((ROUND_COUNT + fraction) / (ROUND_COUNT + 1), "Playing in real time");
    };
    const { samples, delays, accelerator } = await withNewClock((clock) =>
      measureRealTime(clock, video, truth, onPlayed, signal),
    );
    const agesS = samples.map(({ ageS }) => ageS);
    return {
      format: FORMAT,
      taken_at: new Date().toISOString().replace(/\.\d+Z/, "+00:00"),
      device: await describeDevice(accelerator),
      libraries,
      footage,
      is_labelled: truth !== null,
      options: packagedOptions,
      pose_rate: options.poseRate ?? null,
      figures: {
        ...summarizeRounds(rounds),
        ...summarizeRealTime(agesS, rounds[0].frames.length, delays, truth !== null),
      },
      rounds: rounds.map((round) => summarizeRounds([round])),
      delays,
      timeline: [...new Set(samples.map(({ timeS }) => Math.ceil(timeS)))].map((time_s) => {
        const agesMs = samples.filter(({ timeS }) => Math.ceil(timeS) === time_s).map(({ ageS }) => 1000 * ageS);
        const [age_p50_ms, age_p90_ms] = [computePercentile(agesMs, 50), computePercentile(agesMs, 90)];
        return { time_s, age_p50_ms, age_p90_ms, landmarks_p50_ms: null, sensors: {} };
      }),
      warnings: crossOriginIsolated ? [] : ["The browser's clock was coarse, so times under 1 ms are rough."],
    };
  } finally {
    video.pause();
    URL.revokeObjectURL(video.src);
  }
}

async function measureRealTime(
  clock: PoseClock,
  video: HTMLVideoElement,
  truth: Span[] | null,
  reportProgress: (fraction: number) => void,
  signal: AbortSignal,
) {
  signal.throwIfAborted();
  const [recorder, samples]: [DisplayRecorder, { timeS: number; ageS: number }[]] = [new DisplayRecorder(), []];
  const originsS: number[] = []; // each frame's estimate of the time at which playback started
  let stopWatching = () => Promise.resolve();
  await new Promise((resolve, reject) => {
    signal.onabort = video.onended = resolve;
    video.requestVideoFrameCallback(function recordOrigin(nowMs, { mediaTime }) {
      originsS.push(nowMs / 1000 - mediaTime);
      if (!video.ended) video.requestVideoFrameCallback(recordOrigin);
    });
    stopWatching = clock.watch(
      video,
      (update) => {
        const nowS = performance.now() / 1000;
        const isOver = video.ended || update.gap;
        recorder.recordUpdate(nowS, update, isOver ? null : nowS);
        if (!isOver) samples.push({ timeS: video.currentTime, ageS: nowS - update.time });
        reportProgress(video.currentTime / video.duration);
      },
      reject,
    );
    video.play().catch(reject);
  }).finally(() => stopWatching());
  signal.throwIfAborted();
  return {
    samples,
    delays: recorder.computeDelays(truth, computePercentile(originsS, 50)),
    accelerator: clock.about.accelerator,
  };
}

/** Return the result's `device`. Chrome reveals the phone's model only through `getHighEntropyValues`. */
async function describeDevice(accelerator: string) {
  type Hints = { getHighEntropyValues(names: string[]): Promise<Record<string, string | undefined>> } | undefined;
  const { userAgent, hardwareConcurrency, userAgentData } = navigator as Navigator & { userAgentData: Hints };
  const { model, architecture } = (await userAgentData?.getHighEntropyValues(["model", "architecture"])) ?? {};
  return {
    name: model || (/\((.*?)\)/.exec(userAgent)?.[1] ?? "A browser"),
    machine: architecture || "browser",
    cores: hardwareConcurrency,
    system: `${userAgent}, landmarks on ${accelerator}`,
    emulated: false,
  };
}
