/** Whether a file is slow motion, by Android's metadata. */

import type { Input, InputVideoTrack } from "mediabunny";

import { MAX_FRAME_RATE } from "../constants.js";
import { findMin } from "../math.js";

const PLAYBACK_RATES = [24, 25, 30, 50, 60];
const PLAYBACK_TOLERANCE = 0.1; // phones drop a few frames
const MIN_RATIO = 1.9;
const MIN_HIGH_SPEED_RATE = 100;

/** Return the capture rate over the playback rate, or 1 for real-time video. */
export async function readSlowMotionFactor(input: Input, track: InputVideoTrack): Promise<number> {
  const tag = (await input.getMetadataTags()).raw?.["com.android.capture.fps"];
  const isFloat = tag instanceof Uint8Array && tag.length === 4;
  const captureRate = isFloat ? new DataView(tag.buffer, tag.byteOffset).getFloat32(0) : Number(tag);
  if (!(captureRate > 0 && captureRate <= MAX_FRAME_RATE)) return 1;
  const averageRate = (await track.computePacketStats()).averagePacketRate;
  const playbackRate = findMin(PLAYBACK_RATES, (rate) => Math.abs(rate - averageRate));
  if (!(Math.abs(averageRate / playbackRate - 1) < PLAYBACK_TOLERANCE)) return 1;
  const factor = captureRate / playbackRate;
  const isRetimed = captureRate >= MIN_HIGH_SPEED_RATE || !(await input.getAudioTracks()).length;
  return isRetimed && Math.abs(Math.log(factor)) >= Math.log(MIN_RATIO) ? factor : 1;
}
