// Paints the lanes of a timeline on a canvas. lanes.lua says what they hold.
"use strict";

/**
 * @typedef {object} Slice  in nanoseconds since the start of its chart
 * @property {number} from
 * @property {number} to
 * @property {number[]} times  running, runnable and blocked
 * @property {number} parts  how many runs and waits it stands for
 * @property {string} remark  the cause and the waker of a single wait
 */

/**
 * @typedef {{name: string, command?: string, onPath?: string, show?: string, slices: Slice[], steps:
 * Slice[]}} Lane
 */
/** @typedef {{from: number, to: number}} TimeRange */

const LANE_PIXELS = 20, LANE_BAR_TOP = 2, LANE_BAR_PIXELS = 12, PATH_PIXELS = 3, SLICE_NUMBERS = 7;

/** Threads are blocked most of the time, so that is paler. */
const LANE_OPACITIES = [1, 1, 0.4];

/**
 * @param {number[]} numbers  for each slice: the gap before it, its length, three times, its parts and remark
 * @param {string[]} remarks
 * @returns {Slice[]}
 */
function unpackSlices(numbers, remarks) {
  const slices = [];
  for (let at = 0, to = 0; at < numbers.length; at += SLICE_NUMBERS) {
    const [gap, length, running, runnable, blocked, parts, remark] = numbers.slice(at, at + SLICE_NUMBERS);
    const from = to + gap;
    to = from + length;
    slices.push({from, to, times: [running, runnable, blocked], parts, remark: remarks[remark - 1] || ""});
  }
  return slices;
}

/**
 * A column of pixels can hold many slices, and the last one painted must not hide the others.
 * @param {Slice[]} slices
 * @param {TimeRange} range
 * @param {number} columns
 * @returns {{left: number, width: number, shares: number[]}[]} runs of columns that look alike
 */
function columnRuns(slices, range, columns) {
  const scale = columns / (range.to - range.from);
  /** @type {{left: number, width: number, shares: number[]}[]} */
  const runs = [];
  for (const {from, to, times} of slices) {
    const right = Math.min((to - range.from) * scale, columns);
    for (let x = Math.max((from - range.from) * scale, 0); x < right;) {
      const left = Math.floor(x), whole = x === left ? Math.floor(right) - left : 0;
      const next = whole > 0 ? left + whole : Math.min(left + 1, right);
      if (runs[runs.length - 1]?.left !== left) runs.push({left, width: whole || 1, shares: [0, 0, 0]});
      const {shares} = runs[runs.length - 1], covered = whole > 0 ? 1 : next - x;
      times.forEach((time, activity) => shares[activity] += covered * time / (to - from));
      x = next;
    }
  }
  return runs;
}

/**
 * @param {Lane} lane
 * @param {TimeRange} range
 * @returns {string} whether that time is on the critical path; "" if it is not
 */
function placeOnPath(lane, {from, to}) {
  let covered = 0, isNear = false;
  for (const step of lane.steps.filter(each => each.from < to && each.to > from)) {
    // Steps that were drawn together may have gaps, and it is not known where.
    const isSolid = step.times[0] + step.times[1] + step.times[2] === step.to - step.from;
    if (isSolid) covered += Math.min(step.to, to) - Math.max(step.from, from);
    isNear = true;
  }
  if (covered > 0) return covered === to - from ? "on the critical path" : "partly on the critical path";
  return isNear ? "the critical path is near" : "";
}

class LanePainter {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Lane[]} lanes
   * @param {TimeRange} range
   */
  constructor(canvas, lanes, range) {
    this.lanes = lanes;
    this.range = range;
    this.columns = Math.max(Math.round(canvas.clientWidth), 1);
    this.ink = getComputedStyle(canvas).color;
    canvas.style.height = `${lanes.length * LANE_PIXELS}px`;
    const density = Math.ceil(devicePixelRatio);
    canvas.width = this.columns * density;
    canvas.height = lanes.length * LANE_PIXELS * density;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.pen.scale(density, density);
  }

  /** @param {string[]} colours  of running, runnable and blocked time */
  paintStates(colours) {
    this.lanes.forEach((lane, row) => {
      for (const {left, width, shares} of columnRuns(lane.slices, this.range, this.columns)) {
        let bottom = row * LANE_PIXELS + LANE_BAR_TOP + LANE_BAR_PIXELS;
        shares.forEach((share, activity) => {
          this.pen.fillStyle = colours[activity];
          this.pen.globalAlpha = LANE_OPACITIES[activity];
          bottom -= share * LANE_BAR_PIXELS;
          this.pen.fillRect(left, bottom, width, share * LANE_BAR_PIXELS);
        });
      }
    });
  }

  /** Underlines the time on the path, as darkly as that fills a column. */
  paintSteps() {
    this.pen.fillStyle = this.ink;
    this.lanes.forEach((lane, row) => {
      for (const {left, width, shares} of columnRuns(lane.steps, this.range, this.columns)) {
        this.pen.globalAlpha = Math.min(shares[0] + shares[1] + shares[2], 1);
        this.pen.fillRect(left, row * LANE_PIXELS + LANE_BAR_TOP + LANE_BAR_PIXELS, width, PATH_PIXELS);
      }
    });
  }

  /** Joins the steps where the path changes threads, unless that is too often to see. */
  paintHandovers() {
    const scale = this.columns / (this.range.to - this.range.from);
    const steps = this.lanes.flatMap((lane, row) => lane.steps.map(step => ({...step, row})));
    const rowsByEnd = new Map(steps.map(step => [step.to, step.row]));
    const handovers = steps.filter(
        ({from, row}) =>
            from >= this.range.from && from <= this.range.to && (rowsByEnd.get(from) ?? row) !== row);
    if (handovers.length > this.columns / 4) return;
    this.pen.fillStyle = this.ink;
    this.pen.globalAlpha = 0.55;
    for (const {from, row} of handovers) {
      const other = rowsByEnd.get(from) ?? row, left = Math.floor((from - this.range.from) * scale);
      const top = Math.min(row, other) * LANE_PIXELS + LANE_BAR_TOP + LANE_BAR_PIXELS;
      this.pen.fillRect(left, top, 1, Math.abs(row - other) * LANE_PIXELS + PATH_PIXELS);
    }
  }
}
