/** The runtime's public types. Times are in seconds. */

/** A skill held from `start` up to, but not including, `end`. `track` numbers the person. */
export interface Segment {
  label: string;
  start: number;
  end: number;
  duration: number;
  confidence: number;
  track: number;
  /** Such as `tuck`. Only a finished hold has one. */
  variant: string | null;
}

/** Each `start` gets one `end` (final) or one `withdraw` with the same track, label and start. */
export interface HoldEvent {
  kind: "start" | "end" | "withdraw";
  segment: Segment;
}

/** A pose with a flaw shows no skill. */
export type Flaw = "poor" | "legs outside";

/** One person at one time. */
export interface Person {
  track: number;
  time: number;
  /** The likeliest label of this one pose. */
  label: string;
  /** x, y, z and visibility of 33 joints, with x and y in fractions of the image. Null if the person is unseen. */
  landmarks: Float32Array | null;
  flaw: Flaw | null;
}

export interface Update {
  /** The time of the newest frame. */
  time: number;
  events: HoldEvent[];
  /** The provisional holds, for a running clock. They run up to `time`, unless the athlete cannot be seen. */
  holds: Segment[];
  people: Person[];
  /** Why `watch` has just ended every hold. */
  gap?: "hidden" | "stalled";
}

export interface Reading {
  /** Keep every pose, in `people`. */
  record?: boolean;
  /** The ratio of the capture rate to the playback rate, from 1 to 1000. */
  slowMotion?: number;
}

export interface Analysis {
  duration: number;
  segments: Segment[];
  warnings: string[];
  /** Every observation of every person, in time order. It is empty without `record`. */
  people: Person[];
}

export interface Options {
  /** Shorter holds are withdrawn. The default is 0.5. */
  minHold?: number;
  /** Track only people whose hips are in this part of the image: x0, y0, x1, y1, in fractions. */
  zone?: readonly [number, number, number, number];
  /** What runs the landmark model. The default is a hardware GPU, if there is one. */
  accelerator?: "webgpu" | "wasm";
  /** Limit the pose models to this many runs per second, to simulate a slower phone. */
  poseRate?: number;
}

export interface Label {
  id: string;
  name: string;
  variants: string[];
}

export interface About {
  /** With `strokes`, each segment is one swing, and is to be counted and not timed. */
  kind: "holds" | "strokes";
  /** The longest interval between two strokes that is part of a rally, and of a set. */
  rallyRest: number;
  setRest: number;
  /** The first is `none`. */
  labels: Label[];
  /** The pairs of landmarks to join, to draw a skeleton. */
  bones: [number, number][];
  /** No hold is timed across a longer gap between the frames of a file, or between pushed frames. */
  maxGap: number;
  /** `watch` times no hold across a longer gap between the camera's frames. */
  maxCameraGap: number;
  minHold: number;
  accelerator: "webgpu" | "wasm";
}

/** The timings of one unthrottled pass over a clip. */
export interface Timings {
  /** The duration of each call of each stage, excluding the stages that it calls. */
  stages: Record<string, number[]>;
  frames: number[];
  wall: number;
  /** The overhead of timing one call. */
  timerCost: number;
}

/** An error whose message can be shown to the user. */
export class PoseClockError extends Error {
  override name = "PoseClockError";
}
