/** The bundle reader, which tests/devices/phone fuzzes. */

export { loadBundle } from "../runtime/worker/formats/bundle.js";
