/** A finished hold's variant. Only the Python runtime measures angles and sway. */

import type { Segment } from "../../types.js";
import type { Classifier } from "../classification/classifier.js";
import { findMin, range } from "../math.js";
import { type SeenObservation, selectObservations } from "../types.js";

const SAMPLE_COUNT = 25; // poses, evenly spaced through the hold

export async function measureForm(hold: Segment, seen: SeenObservation[], classifier: Classifier): Promise<Segment> {
  const label = classifier.bundle.labelIds.indexOf(hold.label);
  const matching = selectObservations(seen, hold.start, hold.end).filter((observation) => observation.label === label);
  if (!matching.length || !classifier.bundle.task.measuresForm) return hold;
  const timesS = range(SAMPLE_COUNT).map((index) => hold.start + ((index + 0.5) * hold.duration) / SAMPLE_COUNT);
  const poses = timesS.map((sampleS) => findMin(matching, ({ timeS }) => Math.abs(timeS - sampleS)).pose);
  return { ...hold, variant: await classifier.predictVariant(label, poses) };
}
