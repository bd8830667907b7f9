/** The messages between the page and the worker. */

import type { About, Analysis, Options, Reading, Timings, Update } from "./types.js";

export interface Calls {
  load(options: Options): Promise<About>;
  push(bitmap: ImageBitmap, time: number, index?: number): Promise<Update>;
  endHolds(): Promise<Update>;
  analyze(file: Blob, options: Reading): Promise<Analysis>;
  timeStages(file: Blob): Promise<Timings>;
}

export type Request = { id: number; call: keyof Calls; values: unknown[] } | { id: number; cancel: true };
export type Reply = { id: number } & ({ value: unknown } | { error: string } | { progress: number });
