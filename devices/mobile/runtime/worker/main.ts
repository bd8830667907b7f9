/** The worker's entry point. It has one engine and one live stream, and handles one call at a time. */

import type { Calls, Reply, Request } from "../protocol.js";
import type { HoldEvent, Update } from "../types.js";
import { analyzeFile, type Progress } from "./analysis.js";
import { type Engine, loadEngine } from "./engine.js";
import { drawImage } from "./sources/canvas.js";
import { Frame } from "./sources/frame.js";
import { timeStages } from "./stage_timer.js";
import { Stream } from "./stream.js";

const MIN_PROGRESS_STEP = 0.005;

let engine: Engine;
let stream: Stream;
let queue = Promise.resolve();
const events: HoldEvent[] = [];
const activeIds = new Set<number>();
const sendReply: (reply: Reply) => void = postMessage.bind(globalThis);

function buildUpdate(time: number): Update {
  const people = stream.looks.map((observation) => stream.toPerson(observation));
  return { time, events: events.splice(0), holds: stream.holds, people };
}

function createHandlers(progress: Progress): Calls {
  return {
    async load(options) {
      engine = await loadEngine(new URL(".", location.href), options);
      stream = new Stream(engine, { onEvent: (event) => events.push(event) }, true);
      return engine.about;
    },
    async push(bitmap, time, index) {
      const image = drawImage(bitmap, [bitmap.width, bitmap.height]);
      bitmap.close();
      await stream.push(new Frame(time, image, index));
      return buildUpdate(time);
    },
    async endHolds() {
      const { timeS } = stream;
      await stream.close();
      return buildUpdate(timeS);
    },
    analyze: (file, options) => analyzeFile(file, engine, options, progress),
    timeStages: (file) => timeStages(file, engine, progress),
  };
}

async function handleCall(id: number, name: keyof Calls, values: unknown[]): Promise<void> {
  let reported = 0;
  const handlers = createHandlers((fraction) => {
    if (!activeIds.has(id)) throw new Error("the call was cancelled");
    if (fraction >= reported + MIN_PROGRESS_STEP && fraction <= 1) sendReply({ id, progress: (reported = fraction) });
  });
  try {
    sendReply({ id, value: await (handlers[name] as (...values: unknown[]) => Promise<unknown>)(...values) });
  } catch (error) {
    sendReply({ id, error: error instanceof Error ? error.message : String(error) });
  }
  activeIds.delete(id);
}

onmessage = ({ data }: MessageEvent<Request>) => {
  if ("cancel" in data) activeIds.delete(data.id);
  else {
    activeIds.add(data.id);
    queue = queue.then(() => handleCall(data.id, data.call, data.values));
  }
};
