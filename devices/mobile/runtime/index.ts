/** poseclock in a browser or a web view: frames in, hold events out. All the work is done in a worker. */

import type { Calls, Reply, Request } from "./protocol.js";
import { type About, type Analysis, type Options, PoseClockError, type Reading } from "./types.js";
import type { Timings, Update } from "./types.js";
import { watch } from "./watch.js";

export * from "./types.js";
export { Tally } from "./tally.js";

export interface Following {
  /** Called with the fraction that is done, from 0 to 1. */
  onProgress?: (fraction: number) => void;
  signal?: AbortSignal;
}

interface PendingCall extends Following {
  resolve: (value: unknown) => void;
  reject: (reason: unknown) => void;
}

export class PoseClock {
  #about!: About;
  readonly #worker: Worker;
  readonly #pending = new Map<number, PendingCall>();
  #callCount = 0;
  #failure?: PoseClockError;

  /** `directory` is the URL, on the page's origin, of the `poseclock` directory that `poseclock package` wrote. */
  static async load(directory: string | URL, options: Options = {}): Promise<PoseClock> {
    if (!isSecureContext) throw new PoseClockError("poseclock needs an https:// address, or localhost");
    const clock = new PoseClock(new URL(`${String(directory).replace(/\/$/, "")}/worker.js`, document.baseURI));
    try {
      clock.#about = await clock.#call("load", [options]);
    } catch (error) {
      clock.dispose();
      throw error;
    }
    return clock;
  }

  private constructor(script: URL) {
    this.#worker = new Worker(script);
    this.#worker.onerror = (event) => {
      this.#fail(event.message || `${script.href}: cannot be loaded`);
    };
    this.#worker.onmessage = ({ data }: MessageEvent<Reply>) => {
      const pending = this.#pending.get(data.id);
      if ("progress" in data) pending?.onProgress?.(data.progress);
      else if ("error" in data) pending?.reject(new PoseClockError(data.error));
      else pending?.resolve(data.value);
    };
  }

  get about(): About {
    return this.#about;
  }

  /** Return the display name of a label. */
  name(label: string): string {
    return this.#about.labels.find(({ id }) => id === label)?.name ?? label;
  }

  /**
   * Follow a playing camera, and drop the frames that the device is too slow for. Times are those of
   * `performance.now()`, in seconds. Returns a function that stops, after one last update that ends every hold.
   */
  watch(
    video: HTMLVideoElement,
    onUpdate: (update: Update) => void,
    onError: (error: unknown) => void = reportError,
  ): () => Promise<void> {
    return watch(this, video, onUpdate, onError);
  }

  /**
   * Process one upright frame of a live source. Times must increase. Wait for its update before taking the next frame.
   * `index` counts the source's frames, dropped ones included, and distinguishes a slow source from a slow device.
   */
  async push(image: ImageBitmapSource, time: number, index?: number): Promise<Update> {
    if (!Number.isFinite(time)) throw new PoseClockError(`time must be a finite number of seconds, got ${time}`);
    if (!Number.isInteger(index ?? 0)) throw new PoseClockError(`index must be an integer, got ${String(index)}`);
    const bitmap = await createImageBitmap(image).catch((cause: unknown) => {
      throw new PoseClockError("image is not an image source, or has not loaded yet", { cause });
    });
    return this.#call("push", [bitmap, time, index], {}, [bitmap]);
  }

  /** End every hold at the last frame. The next frame may then have any time. */
  endHolds(): Promise<Update> {
    return this.#call("endHolds", []);
  }

  /** Return the holds in an MP4, QuickTime, WebM or Matroska file, as `poseclock analyze` finds them. */
  analyze(file: Blob, { record, slowMotion, ...options }: Following & Reading = {}): Promise<Analysis> {
    return this.#call("analyze", [file, { record, slowMotion }], options);
  }

  /** Time each stage on a clip, as one round of `poseclock bench` does. */
  timeStages(file: Blob, options: Following = {}): Promise<Timings> {
    return this.#call("timeStages", [file], options);
  }

  /** Free the worker and its models. */
  dispose(): void {
    this.#fail("this PoseClock has been disposed of");
  }

  #fail(message: string): void {
    this.#worker.terminate();
    this.#failure ??= new PoseClockError(message);
    for (const { reject } of this.#pending.values()) reject(this.#failure);
  }

  async #call<Name extends keyof Calls>(
    call: Name,
    values: Parameters<Calls[Name]>,
    { onProgress, signal }: Following = {},
    transfer: Transferable[] = [],
  ): Promise<Awaited<ReturnType<Calls[Name]>>> {
    if (this.#failure) throw this.#failure;
    signal?.throwIfAborted();
    const id = this.#callCount++;
    const cancel = () => {
      this.#worker.postMessage({ id, cancel: true } satisfies Request);
      this.#pending.get(id)?.reject(signal?.reason);
    };
    signal?.addEventListener("abort", cancel);
    try {
      return (await new Promise<unknown>((resolve, reject) => {
        this.#pending.set(id, { resolve, reject, onProgress });
        this.#worker.postMessage({ id, call, values } satisfies Request, transfer);
      })) as Awaited<ReturnType<Calls[Name]>>;
    } finally {
      this.#pending.delete(id);
      signal?.removeEventListener("abort", cancel);
    }
  }
}
