/** Reduce raw timings to the named metrics of `poseclock bench`. */

import type { Timings } from "../../runtime/index.js";
import type { Delay } from "./delays.js";

export type Metrics = Record<string, number | undefined>;

export interface Round extends Timings {
  coldStartS: number;
}

export const PERCENTILES = [50, 90, 99];

/** Return the throughput metrics. Percentiles are computed over the pooled calls of all rounds. */
export function summarizeRounds(rounds: Round[]): Metrics {
  const totalS = sumValues(rounds.map(({ wall }) => wall));
  const framesS = rounds.flatMap(({ frames }) => frames);
  const metrics: Metrics = { frame_calls: framesS.length / rounds.length, ...computePercentiles("frame", framesS) };
  let [callCount, stageTotalS] = [0, 0];
  for (const stage of Object.keys(rounds[0].stages)) {
    const timesS = rounds.flatMap(({ stages }) => stages[stage]);
    metrics[`${stage}_calls`] = timesS.length / rounds.length;
    metrics[`${stage}_percent`] = (100 * sumValues(timesS)) / totalS;
    Object.assign(metrics, computePercentiles(stage, timesS));
    callCount += timesS.length;
    stageTotalS += sumValues(timesS);
  }
  return {
    ...metrics,
    frame_percent: (100 * stageTotalS) / totalS,
    timers_percent: (100 * callCount * rounds[0].timerCost) / totalS,
    fps: framesS.length / totalS,
    cold_start_s: computePercentile(
      rounds.map(({ coldStartS }) => coldStartS),
      50,
    ),
  };
}

/** Return the latency metrics. `clock_start_s` and `final_time_s` are the maxima over `delays`. */
export function summarizeRealTime(agesS: number[], frameCount: number, delays: Delay[], isLabelled: boolean): Metrics {
  const getMaxDelayS = (key: "clock_s" | "final_s") => {
    const known = delays.flatMap((delay) => delay[key] ?? []);
    return known.length ? Math.max(...known) : undefined;
  };
  return {
    ...computePercentiles("age", agesS),
    dropped_percent: 100 * Math.max(1 - agesS.length / frameCount, 0),
    clock_start_s: getMaxDelayS("clock_s"),
    final_time_s: getMaxDelayS("final_s"),
    holds_missed: isLabelled ? delays.filter((delay) => delay.clock_s === null).length : undefined,
  };
}

export function computePercentile(values: number[], percent: number): number {
  const sorted = Float64Array.from(values).sort();
  const index = ((sorted.length - 1) * percent) / 100;
  const [below, above] = [sorted[Math.floor(index)], sorted[Math.ceil(index)]];
  return below + (index % 1) * (above - below);
}

function computePercentiles(name: string, timesS: number[]): Metrics {
  const percents = timesS.length ? PERCENTILES : [];
  return Object.fromEntries(
    percents.map((percent) => [`${name}_p${percent}_ms`, 1000 * computePercentile(timesS, percent)]),
  );
}

function sumValues(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
