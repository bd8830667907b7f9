/** Internal classes that tests/devices/phone drives with fake inputs. */

export { watch } from "../runtime/watch.js";
export { LiveSampler } from "../runtime/worker/sampling/live_sampler.js";
export { MotionEstimator } from "../runtime/worker/sampling/motion.js";
export { drawImage } from "../runtime/worker/sources/canvas.js";
export { Frame } from "../runtime/worker/sources/frame.js";
