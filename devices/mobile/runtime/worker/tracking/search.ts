/** Where the detector searches for new people: on motion that no track explains, or else on each tile of a sweep. */

import { SEARCH_CONFIG as config } from "../config.js";
import { type Box, clamp, measureDistance, type Point, range } from "../math.js";
import { Roi } from "../pose/backend.js";
import type { MotionEstimator } from "../sampling/motion.js";
import type { Frame } from "../sources/frame.js";
import type { Plane } from "../sources/resampling.js";
import type { Zone } from "../types.js";

const ROTATIONS_RAD = [0, Math.PI, Math.PI / 2, -Math.PI / 2];

export class PersonSearch {
  private sweep: Roi[] = [];
  private sweepStartedS = -Infinity;
  private previous?: [thumbnail: Plane, knownBoxes: Box[]]; // of the last search
  private searchCount = 0;

  /** With `defersSweep`, an empty first frame is swept over later frames, so that a slow device does not stall. */
  constructor(
    private readonly zone: Zone,
    private readonly motion: MotionEstimator,
    private readonly defersSweep: boolean,
  ) {}

  /** Yield one search's detection ROIs. The caller appends to `knownBoxes` as people are found. */
  *generateRois(frame: Frame, knownBoxes: Box[]): Generator<Roi> {
    const roi = this.previous && this.chooseNextRoi(frame, knownBoxes, ...this.previous);
    if (roi) yield roi;
    if (!this.previous) yield* this.generateInitialRois(frame, knownBoxes);
    this.previous = [frame.thumbnail, knownBoxes];
  }

  restartSweep(): void {
    this.sweepStartedS = -Infinity;
  }

  /** Return the whole zone at four rotations, its large tiles, and its small tiles. */
  private buildSweepRois({ sizeWh }: Frame): Roi[][] {
    const box = this.zone.getBoxPx(sizeWh);
    const [shortPx, longPx] = [box[2] - box[0], box[3] - box[1]].sort((first, second) => first - second);
    const whole = ROTATIONS_RAD.map((angleRad) => new Roi(...getCentre(box), longPx, angleRad));
    const largePx = Math.min(Math.max(shortPx, longPx / config.maxLargeTiles), config.largeTileFraction * longPx);
    const smallPx = Math.max(config.smallTileFraction * Math.min(...sizeWh), longPx / config.maxSmallTiles);
    return [
      whole,
      buildTiles(box, largePx, 1),
      smallPx < largePx ? buildTiles(box, smallPx, config.maxTileStride) : [],
    ];
  }

  private *generateInitialRois(frame: Frame, knownBoxes: Box[]): Generator<Roi> {
    const [[upright, ...rotated], largeTiles, smallTiles] = this.buildSweepRois(frame);
    [this.sweep, this.sweepStartedS] = [[...rotated, ...smallTiles], frame.timeS];
    yield upright;
    const distancesPx = knownBoxes.map((box) => measureDistance(getCentre(box), upright.centre));
    if (Math.min(...distancesPx) < config.centreRadius * upright.sidePx) this.sweep.unshift(...largeTiles);
    else for (const roi of largeTiles) if (!isOccupied(roi, knownBoxes)) yield roi;
    while (this.sweep.length && !knownBoxes.length && !this.defersSweep) yield* this.sweep.splice(0, 1);
  }

  private chooseNextRoi(frame: Frame, knownBoxes: Box[], previousThumbnail: Plane, previousBoxes: Box[]): Roi | null {
    if (frame.timeS - this.sweepStartedS > config.sweepIntervalS) {
      const [[upright, ...rotated], largeTiles, smallTiles] = this.buildSweepRois(frame);
      [this.sweep, this.sweepStartedS] = [[upright, ...largeTiles, ...rotated, ...smallTiles], frame.timeS];
    }
    const motionRoi = this.findMotionRoi(frame, previousThumbnail, [...knownBoxes, ...previousBoxes]);
    this.searchCount++;
    if (motionRoi && (this.searchCount % 2 || !this.sweep.length)) return motionRoi;
    while (this.sweep.length && (!knownBoxes.length || this.searchCount % config.sweepPeriod === 0)) {
      const [roi] = this.sweep.splice(0, 1);
      if (!isOccupied(roi, knownBoxes)) return roi;
    }
    return this.sweep.length ? null : motionRoi;
  }

  private findMotionRoi(frame: Frame, reference: Plane, excluded: Box[]): Roi | null {
    const patch = this.motion.findMovingPatch(reference, frame, this.zone.getBoxPx(frame.sizeWh), excluded);
    if (!patch) return null;
    const [x, y, width, height] = patch;
    const minSidePx = config.smallTileFraction * Math.min(...frame.sizeWh);
    const sidePx = clamp(config.motionRoiScale * Math.max(width, height), minSidePx, Math.max(...frame.sizeWh));
    return new Roi(x + width / 2, y + height / 2, sidePx, this.searchCount % config.invertedPeriod ? 0 : Math.PI);
  }
}

const getCentre = ([x0, y0, x1, y1]: Box): Point => [(x0 + x1) / 2, (y0 + y1) / 2];

function buildTiles([x0, y0, x1, y1]: Box, sidePx: number, maxStride: number): Roi[] {
  function computeCentres(low: number, high: number): number[] {
    const overhangPx = high - low - sidePx;
    if (overhangPx < config.minTileOverhang * sidePx) return [(low + high) / 2];
    const strideCount = Math.ceil(overhangPx / (maxStride * sidePx));
    return range(strideCount + 1).map((index) => low + sidePx / 2 + (overhangPx * index) / strideCount);
  }
  return computeCentres(y0, y1).flatMap((y) => computeCentres(x0, x1).map((x) => new Roi(x, y, sidePx)));
}

function isOccupied({ xPx, yPx }: Roi, knownBoxes: Box[]): boolean {
  return knownBoxes.some(([x0, y0, x1, y1]) => x0 < xPx && xPx < x1 && y0 < yPx && yPx < y1);
}
