/** Video files, through Mediabunny and the browser's decoder. */

import type { Input, InputVideoTrack, VideoSample } from "mediabunny";

import { PoseClockError } from "../../types.js";
import { MAX_PIXELS } from "../constants.js";
import { drawImage } from "./canvas.js";
import { Frame, type StoredImage } from "./frame.js";
import { readSlowMotionFactor } from "./frame_rate.js";
import { type Affine, compose, IDENTITY } from "./resampling.js";
import { Timeline } from "./timeline.js";

declare const demuxer: typeof import("./demuxer.js");
declare function importScripts(url: string): void;

const DURATION_TOLERANCE_S = 0.5; // headers round their durations
const INVERSE_ROTATIONS: Record<number, Affine> = {
  0: IDENTITY,
  90: [0, 1, 0, -1, 0, 1],
  180: [-1, 0, 1, 0, -1, 1],
  270: [0, -1, 1, 1, 0, 0],
};

/** `durationS` and `warnings` are final once `readFrame` has returned null. */
export class Video {
  readonly warnings: string[] = [];
  private readonly timeline = new Timeline();
  private frameCount = 0;
  private returnedS = -Infinity; // the time of the last frame that was returned

  /** Frames are skipped where that leaves no step above `maxStepS`. Times are the file's, divided by `slowMotion`. */
  static async open(file: Blob, maxStepS = 0, slowMotion?: number): Promise<Video> {
    if (!(file instanceof Blob)) throw new PoseClockError("file must be a File or a Blob; fetch a URL first");
    if (!file.size) throw new PoseClockError("the file is empty");
    if (typeof VideoDecoder === "undefined") throw new PoseClockError("this browser cannot decode video files");
    if (!("demuxer" in globalThis)) importScripts("demuxer.js");
    const { Input, BlobSource, VideoSampleSink, MP4, QTFF, WEBM, MATROSKA } = demuxer;
    const input = new Input({ source: new BlobSource(file), formats: [MP4, QTFF, WEBM, MATROSKA] });
    try {
      const track = await getDecodableTrack(input);
      slowMotion ??= await readSlowMotionFactor(input, track);
      const endS = (await track.getDurationFromMetadata()) ?? (await track.computeDuration());
      const durationS = (endS - Math.max(await track.getFirstTimestamp(), 0)) / slowMotion;
      const matrix = String((await track.getColorSpace()).matrix);
      return new Video(input, new VideoSampleSink(track).samples(0), matrix, maxStepS, slowMotion, durationS);
    } catch (error) {
      input.dispose();
      if (error instanceof PoseClockError) throw error;
      throw new PoseClockError("not an MP4, QuickTime, WebM or Matroska video, or too damaged to open");
    }
  }

  private constructor(
    private readonly input: Input,
    private readonly samples: AsyncGenerator<VideoSample, void>,
    private readonly colourMatrix: string,
    private readonly maxStepS: number,
    private readonly slowMotion: number,
    readonly statedDurationS: number,
  ) {}

  get durationS(): number {
    return this.timeline.endS;
  }

  async readFrame(): Promise<Frame | null> {
    const decode = () => this.samples.next().catch(() => undefined);
    let next = await decode();
    for (; next && !next.done; next = await decode()) {
      const sample = next.value;
      try {
        this.frameCount++;
        const timeS = this.timeline.advance(sample.timestamp / this.slowMotion, sample.duration / this.slowMotion);
        if (this.timeline.endS - this.returnedS <= this.maxStepS) continue; // saves the copy and the thumbnail
        this.returnedS = timeS;
        return new Frame(timeS, await this.copyImage(sample), this.frameCount);
      } finally {
        sample.close(); // a phone's decoder has few buffers, and stalls if they are kept
      }
    }
    if (this.frameCount < 2)
      throw new PoseClockError(this.frameCount ? "is one picture, not a video" : "too damaged to decode");
    if (!next || this.statedDurationS - this.durationS > DURATION_TOLERANCE_S) {
      const amount = `${this.durationS.toFixed(2)} s of ${this.statedDurationS.toFixed(2)} s`;
      this.warnings.push(`the file is ${next ? "cut short" : "damaged"}: read ${amount}`);
    }
    return null;
  }

  async close(): Promise<void> {
    await this.samples.return();
    this.input.dispose();
  }

  private async copyImage(sample: VideoSample): Promise<StoredImage> {
    const sizeWh = [sample.displayWidth, sample.displayHeight] as const;
    if (sample.format !== "I420" && sample.format !== "NV12") return drawImage(sample, sizeWh);
    const bytes = new Uint8Array(sample.allocationSize());
    const [y, u, v] = await sample.copyTo(bytes);
    const { width, height } = sample.visibleRect;
    const [step, ...chroma] = sample.format === "NV12" ? [2, u, { ...u, offset: u.offset + 1 }] : [1, u, v];
    const chromaLayout = { bytes, step, width: Math.ceil(width / 2), height: Math.ceil(height / 2) };
    return {
      planes: [{ ...y, bytes, step: 1, width, height }, ...chroma.map((plane) => ({ ...plane, ...chromaLayout }))],
      yuv: { matrix: this.colourMatrix, isFullRange: sample.colorSpace.fullRange ?? false },
      sizeWh,
      toStored: compose(INVERSE_ROTATIONS[sample.rotation], sample.flip ? [-1, 0, 1, 0, 1, 0] : IDENTITY),
    };
  }
}

async function getDecodableTrack(input: Input): Promise<InputVideoTrack> {
  const [track, hasAudio] = [await input.getPrimaryVideoTrack(), (await input.getAudioTracks()).length];
  if (!track) throw new PoseClockError(hasAudio ? "has sound only, no video" : "has no video");
  const [width, height] = [await track.getCodedWidth(), await track.getCodedHeight()];
  if (width * height > MAX_PIXELS) {
    throw new PoseClockError(`${width}x${height} is over the limit of ${MAX_PIXELS.toLocaleString("en")} pixels`);
  }
  if (await track.canDecode()) return track;
  const advice = "record in H.264, which an iPhone's camera settings call Most Compatible";
  throw new PoseClockError(
    `this browser cannot decode its video (${(await track.getCodec()) ?? "unknown"}); ${advice}`,
  );
}
