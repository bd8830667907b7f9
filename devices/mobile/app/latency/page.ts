/** The Latency page runs the benchmark and shows its result. */

import type { Options } from "../../runtime/index.js";
import { createElement, getElement, getErrorMessage, setNotice } from "../common/dom.js";
import { saveFile, setWakeLock } from "../common/platform.js";
import { type Result, runBenchmark } from "./measure.js";
import { type Metrics, PERCENTILES } from "./metrics.js";

const SUMMARY_METRICS = [
  ["fps", "Frames a second", ""],
  ["age_p90_ms", "Age of a frame, p90", " ms"],
  ["clock_start_s", "Clock starts within", " s"],
  ["final_time_s", "Final time within", " s"],
];

/** Attach the page's handlers, and return the callback for leaving the page. */
export function setUpLatencyPage(options: Options): () => void {
  let controller: AbortController | undefined;
  const abortMeasurement = () => controller?.abort();

  async function runMeasurement(): Promise<void> {
    const { signal } = (controller = new AbortController());
    const showProgress = (fraction: number, step: string) => {
      getElement("measured", "progress").value = fraction;
      getElement("step").textContent = step;
    };
    setNotice("latency");
    getElement("result").hidden = true;
    setBusy(true);
    try {
      showResult(await runBenchmark(options, getElement("demo", "video"), showProgress, signal));
    } catch (error) {
      const cause = signal.aborted ? "this page was left" : getErrorMessage(error);
      setNotice("latency", `The measurement stopped: ${cause}.`);
    }
    setBusy(false);
  }

  getElement("measure").onclick = () => void runMeasurement();
  document.addEventListener("visibilitychange", abortMeasurement);
  return abortMeasurement;
}

function setBusy(isBusy: boolean): void {
  setWakeLock("latency", isBusy);
  getElement("measure").hidden = isBusy;
  getElement("measuring").hidden = !isBusy;
}

function showResult(result: Result): void {
  const metrics: Metrics = result.figures;
  const formatMetric = (name: string, unit = "") => {
    const value = metrics[name];
    return value === undefined ? "-" : value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : 2) + unit;
  };
  getElement("totals").replaceChildren(
    ...SUMMARY_METRICS.map(([name, title, unit]) =>
      createElement(
        "li",
        { className: "card" },
        createElement("b", {}, formatMetric(name, unit)),
        createElement("small", { className: "dim" }, title),
      ),
    ),
  );
  const stages = Object.keys(metrics).flatMap((name) => /^(.+)_calls$/.exec(name)?.[1] ?? []);
  getElement("stages").replaceChildren(
    ...stages.map((stage) => {
      const times = PERCENTILES.map((percent) => formatMetric(`${stage}_p${percent}_ms`));
      const cells = [stage === "frame" ? "whole frame" : stage, ...times, formatMetric(`${stage}_percent`, "%")];
      return createElement("tr", {}, ...cells.map((text) => createElement("td", {}, text)));
    }),
  );
  getElement("save-result").onclick = () => void saveFile("phone.json", "application/json", JSON.stringify(result));
  getElement("result").hidden = false;
}
