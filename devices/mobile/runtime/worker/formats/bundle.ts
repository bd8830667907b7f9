/** The reader of a packaged bundle. docs/bundles.md gives the format. */

import { unzipSync } from "fflate";

import { PoseClockError } from "../../types.js";
import { MAX_MEMBER_BYTES } from "../constants.js";
import { TASKS } from "../tasks.js";

const MAX_FORMAT = Math.max(...TASKS.map((task) => task.bundleFormat));

interface Manifest {
  format: number;
  kind?: string;
  labels?: { id?: string; name?: string; variants?: string[] }[];
  input?: Record<string, unknown>;
  scheduler?: Record<string, unknown>;
  segmenter?: Record<string, unknown>;
  classifier?: string;
  sha256?: Record<string, string>;
}

export type Bundle = ReturnType<typeof parseManifest> & { classifier: Uint8Array };
export type Costs = Bundle["costs"];

export async function loadBundle(content: Uint8Array, name: string): Promise<Bundle> {
  try {
    const manifestBytes = readMember(content, "manifest.json");
    const manifest = JSON.parse(new TextDecoder().decode(manifestBytes)) as Manifest;
    if (manifest.format > MAX_FORMAT) {
      throw new PoseClockError(`${name}: bundle format ${manifest.format} needs a newer poseclock`);
    }
    // Python validated every value before it wrote this hash. fflate does not check a member's CRC.
    const manifestHash = new TextDecoder().decode(readMember(content, "manifest.sha256"));
    await verifyHash("manifest", manifestBytes, manifestHash);
    const member = requireValue("classifier", manifest.classifier);
    const classifier = readMember(content, member);
    await verifyHash("classifier", classifier, manifest.sha256?.[member]);
    return { ...parseManifest(manifest), classifier };
  } catch (error) {
    if (error instanceof PoseClockError) throw error;
    const cause = (error as Error).message;
    throw new PoseClockError(`${name}: damaged, or not written by \`poseclock package --model\` (${cause})`);
  }
}

function parseManifest(manifest: Manifest) {
  function readNumber(section: "input" | "scheduler" | "segmenter", key: string, fallback?: number): number {
    const value = manifest[section]?.[key] ?? fallback;
    return requireValue(`${section}.${key}`, typeof value === "number" ? value : undefined);
  }
  const labels = requireValue("labels", manifest.labels).map(({ id, name, variants = [] }) => {
    return { id: requireValue("labels.id", id), name: requireValue("labels.name", name), variants };
  });
  const matchingTask = TASKS.find(({ kind }) => kind === (manifest.kind ?? "holds"));
  const task = requireValue("kind", matchingTask);
  return {
    task,
    labels,
    labelIds: labels.map(({ id }) => id),
    poseCount: readNumber("input", "poses"),
    minGapS: readNumber("input", "min_gap_s"),
    delayS: task.hasOutputDelay ? readNumber("input", "delay_s") : 0,
    sampleIntervalS: readNumber("scheduler", "look_s"),
    costs: {
      switchCost: readNumber("segmenter", "switch_cost"),
      swapCost: readNumber("segmenter", "swap_cost"),
      noneCap: readNumber("segmenter", "none_cap", Infinity),
      skillCap: readNumber("segmenter", "skill_cap", Infinity),
      whichWeight: readNumber("segmenter", "which_weight"),
      maxLagS: readNumber("segmenter", "max_lag_s", Infinity),
      edgeStepS: readNumber("segmenter", "edge_step_s"),
      settleNats: readNumber("segmenter", "settle_nats", Infinity),
    },
  };
}

function requireValue<Value>(name: string, value: Value | undefined): Value {
  if (value === undefined) throw new Error(`${name} is missing or invalid`);
  return value;
}

function readMember(content: Uint8Array, name: string): Uint8Array<ArrayBuffer> {
  const members = unzipSync(content, { filter: (file) => file.name === name && file.originalSize <= MAX_MEMBER_BYTES });
  if (!(name in members)) throw new Error(`${name} is missing, or over ${MAX_MEMBER_BYTES / 2 ** 20} MB`);
  return members[name];
}

async function verifyHash(name: string, content: Uint8Array<ArrayBuffer>, expected?: string): Promise<void> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
  const actual = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
  if (actual !== expected) throw new Error(`its ${name} does not match its SHA-256`);
}
