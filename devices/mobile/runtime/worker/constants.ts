/**
 * The pipeline's constants, from the bundle. Each has its value and its reason in the Python module of that name, and
 * `poseclock package` copies them. A worker runs one bundle.
 */

type Guard<Value> = (value: unknown) => value is Value;
type Pair = [number, number];

const isNumber = (value: unknown): value is number => Number.isFinite(value);
const isString = (value: unknown): value is string => typeof value === "string";
const isNumberArray = (value: unknown): value is number[] => Array.isArray(value) && value.every(isNumber);
const isPair = (value: unknown): value is Pair => isNumberArray(value) && value.length === 2;
const isPairArray = (value: unknown): value is Pair[] => Array.isArray(value) && value.every(isPair);
const isSearchFactors = (value: unknown): value is Record<"nobody" | "idle" | "holding", number> =>
  ["nobody", "idle", "holding"].every((state) => isNumber(getProperty(value, state)));

function getProperty(owner: unknown, name: string): unknown {
  return (owner as Record<string, unknown> | null | undefined)?.[name];
}

function declareFields<Value, Name extends string>(guard: Guard<Value>, ...names: Name[]) {
  return Object.fromEntries(names.map((name) => [name, guard])) as Record<Name, Guard<Value>>;
}

/** The type of `K` is derived from this schema, so the code cannot use a constant that is not validated. */
export const SCHEMA = {
  frame: {
    ...declareFields(isNumber, "THUMBNAIL_PX", "COLOUR_STEPS", "MAP_STEPS"),
    ...declareFields(isPair, "BT601", "BT709", "BT2020"),
  },
  joints: {
    ...declareFields(isNumberArray, "BODY", "MIRRORED"),
    ...declareFields(isPair, "KNEES", "ANKLES"),
    BONES: isPairArray,
  },
  backend: declareFields(isNumber, "SIDE_PER_RADIUS", "FLESH_PER_SIDE", "GRID"),
  blazepose: {
    ...declareFields(isNumber, "DETECTOR_PX", "LANDMARK_PX", "MIN_FLAG", "SAME_FACE_IOU", "HEAT_REACH", "MIN_HEAT"),
    ...declareFields(isNumberArray, "BOXES", "SCORES", "POINTS", "FLAG", "HEATMAP"),
    GRIDS: isPairArray,
  },
  motion: {
    ...declareFields(
      isNumber,
      "CHANGE_LEVELS",
      "CUT_LEVELS",
      "SUDDEN",
      "USUAL_HALF_LIFE_S",
      "CAMERA_MOVED",
      "SOLID_PX",
      "INTRUDER",
      "COARSE_PX",
    ),
    CUT_CORRELATIONS: isPair,
  },
  framing: {
    ...declareFields(isNumber, "STEP_BACK_S", "ANKLE_SLACK"),
    ...declareFields(isString, "NOBODY", "NOBODY_IN_ZONE", "STEP_BACK"),
  },
  form: { SAMPLES: isNumber },
  viterbi: { TINY: isNumber },
  holds: { ROUNDING_S: isNumber },
  settling: {
    ...declareFields(isNumber, "OPENING_S", "EARLIER_S", "MARGIN_S", "STEP_S", "FRAME_S", "FLOOR"),
    WEIGHTS: isNumberArray,
  },
  timer: declareFields(isNumber, "UNSEEN_NONE_ODDS", "KEPT_LOOKS"),
  track: declareFields(
    isNumber,
    "LOSS_S",
    "SCREENED_S",
    "PASSING_S",
    "REUSE_S",
    "FAR",
    "CLEAR",
    "SIGN",
    "SURE",
    "LEAD",
    "LEAD_S",
    "SURE_S",
    "IN_PLACE",
    "IN_PLACE_ONE_IN",
    "STILL",
    "FAR_STILL",
    "SWAY",
    "JUMP",
    "SIDES_PER_S",
    "MOVING",
    "LEFT",
    "TRUSTED",
    "WORSE",
  ),
  finder: {
    ...declareFields(isNumber, "SAME_PERSON_IOU", "PERSON", "SETTLED", "ZONE_SLACK"),
    ...declareFields(isNumberArray, "ONCE", "USUAL", "THOROUGH", "WAY_IN"),
  },
  tracker: declareFields(
    isNumber,
    "MAX_TRACKS",
    "SAME_PLACE",
    "AROUND",
    "FAR_LAG",
    "NEAR_LAG",
    "HELD_LAG",
    "POOR",
    "GOOD",
    "BETTER",
  ),
  search: {
    ...declareFields(
      isNumber,
      "SWEEP_EVERY_S",
      "SMALL_TILE",
      "LARGE_TILE",
      "LARGE_TILES",
      "SMALL_TILES",
      "SPARE",
      "TILE_STEP",
      "MIN_MOTION_PX",
      "JOIN_PX",
      "MOTION_MARGIN",
      "TURNED_ONE_IN",
      "SWEPT_ONE_IN",
      "CENTRAL",
    ),
    TURNS_RAD: isNumberArray,
  },
  scheduler: {
    ...declareFields(
      isNumber,
      "BUFFER_BYTES",
      "MIN_BUFFERED",
      "MIN_LOOK_S",
      "FINEST_SHARE",
      "IDLE_S",
      "SETTLED_S",
      "DOUBT_FACTOR",
      "REST_FACTOR",
      "JITTER_S",
      "TIE",
      "FADE",
      "MOVED",
      "NEAR",
      "TIE_S",
      "HELD_TIE_S",
      "CLOSE_S",
    ),
    SEARCH_FACTORS: isSearchFactors,
  },
  live_scheduler: {
    ...declareFields(isNumber, "EDGE_STEP_S", "STEADY_FACTOR", "SEARCH_LATEST_S", "DOUBTED_S", "DROPPED_STEP_RATIO"),
    IDLE_FACTORS: isPair,
  },
  stroke_scheduler: { SEARCH_S: isPair },
  tally: declareFields(isNumber, "REST_S", "SET_REST_S"),
  engine: declareFields(isNumber, "MIN_HOLD_S", "MAX_SLOW_MOTION"),
  pipeline: declareFields(isNumber, "MAX_GAP_S", "LIVE_STEP_S"),
  frame_rate: {
    ...declareFields(isNumber, "MAX_FRAME_RATE", "MIN_HIGH_SPEED_RATE", "MIN_RATIO", "PLAYBACK_TOLERANCE"),
    CAPTURE_RATE_TAG: isString,
    PLAYBACK_RATES: isNumberArray,
  },
  timeline: { RESTART_S: isNumber },
  thinning: {
    ...declareFields(isNumber, "NEIGHBOURS", "H264_SLICE"),
    ...declareFields(isNumberArray, "H264_PREFIXES", "HEVC_SLICES", "HEVC_PREFIXES"),
  },
  video: declareFields(isNumber, "MAX_PIXELS", "FALLBACK_FPS", "SHORTFALL_S"),
  live: { GAP_S: isNumber },
  resolution: {
    ...declareFields(isNumber, "ASPECT_TOLERANCE", "MAX_STRETCH", "MAX_MEAN_DIFFERENCE"),
    COMPARISON_SIZE_WH: isPair,
  },
  validation: declareFields(isNumber, "STEP_COUNT", "MIN_MILLISECOND_STEP", "MAX_STEP_RATIO"),
};

type Schema = typeof SCHEMA;

export type Constants = {
  [Module in keyof Schema]: {
    [Name in keyof Schema[Module]]: Schema[Module][Name] extends Guard<infer Value> ? Value : never;
  };
};

export const K = {} as Constants;

/** Return `module.NAME` for each constant that is missing from `constants` or has the wrong type. */
export function findInvalidConstants(constants: unknown): string[] {
  return Object.entries<Record<string, Guard<unknown>>>(SCHEMA).flatMap(([module, fields]) =>
    Object.entries(fields)
      .filter(([name, guard]) => !guard(getProperty(getProperty(constants, module), name)))
      .map(([name]) => `${module}.${name}`),
  );
}
