// The chart of threads over time: which part of it is shown, and what the mouse and the keyboard do there.
"use strict";

/** @typedef {{key: string, headline: string, notes: string[], length: number, lanes: Lane[]}} Chart */

{
  /** @type {{charts: any[], remarks: string[], activities: string[], colours: string[]}} */
  const timeline = data("lanes");
  /** @type {Chart[]} */
  const charts = timeline.charts;
  for (const lane of timeline.charts.flatMap(each => each.lanes)) {
    lane.slices = unpackSlices(lane.slices, timeline.remarks);
    lane.steps = unpackSlices(lane.steps, []);
  }

  const SHORTEST_RANGE = 100, TICK_PIXELS = 90, LEAST_DRAG_PIXELS = 5;
  const frame = element("chart"), area = element("chart-lanes"), cursor = element("chart-cursor");
  const canvas = /** @type {HTMLCanvasElement} */ (area.firstElementChild);

  let chart = charts[0];
  /** @type {TimeRange} */
  let range = {from: 0, to: chart.length};
  /** @type {{row: number, slice: Slice} | null} */
  let pointed = null;
  /** @type {number | null} the time at which a drag began */
  let dragged = null;

  /** @param {number} time */
  const shareOf = time => Math.max(0, Math.min((time - range.from) / (range.to - range.from), 1));

  /**
   * @param {number} time
   * @param {number} step  the least difference that must show
   */
  const moment = (time, step) => {
    const power = [3, 2, 1].find(candidate => range.to >= 1000 ** candidate) || 0, unit = 1000 ** power;
    const decimals = Math.max(0, Math.min(Math.ceil(Math.log10(unit / step) - 1e-9), 9));
    return `${(time / unit).toFixed(decimals)} ${["ns", "us", "ms", "s"][power]}`;
  };

  const drawAxis = () => {
    const least = (range.to - range.from) * TICK_PIXELS / Math.max(area.clientWidth, TICK_PIXELS);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find(factor => factor * power >= least) || 10), ticks = [];
    for (let index = Math.ceil(range.from / step); index * step < range.to - least * 0.7; index++) {
      const tick = textElement("span", moment(index * step, step));
      tick.style.left = `${shareOf(index * step) * 100}%`;
      ticks.push(tick);
    }
    element("chart-axis").replaceChildren(...ticks);
  };

  /** @param {Lane} lane */
  const nameButton = lane => {
    const button = textElement(lane.show ? "button" : "div", "");
    button.append(textElement("span", lane.name), " ", textElement("small", lane.onPath || ""));
    button.title = lane.command || lane.name;
    if (lane.show) {
      button.tabIndex = -1;
      button.dataset.show = lane.show;
      button.setAttribute("aria-pressed", String(lane.show === view.get("show")));
    }
    return button;
  };

  /**
   * @param {Lane} lane
   * @param {Slice} slice
   */
  const describeSlice = (lane, {from, to, times, parts, remark}) => {
    const states =
        times.flatMap((time, at) => time > 0 ? [`${timeline.activities[at]} ${duration(time)}`] : []);
    const facts = [
      lane.name,
      `at ${moment(from, (range.to - range.from) / 1000)}`,
      states.join(", ") + (parts > 1 ? ` in ${parts.toLocaleString("en")} runs and waits` : ""),
      remark,
      placeOnPath(lane, {from, to}),
      lane.command ? `$ ${lane.command}` : "",
    ];
    return facts.filter(Boolean).join(" · ");
  };

  /**
   * @param {TimeRange} marked
   * @param {number} row
   * @param {number} rows
   */
  const placeCursor = ({from, to}, row, rows) => {
    cursor.hidden = to < range.from || from > range.to;
    cursor.style.cssText = `left:${shareOf(from) * 100}%;width:${(shareOf(to) - shareOf(from)) * 100}%;` +
        `top:${row * LANE_PIXELS}px;height:${rows * LANE_PIXELS - 2}px`;
  };

  const drawCursor = () => {
    cursor.hidden = true;
    if (pointed) placeCursor(pointed.slice, pointed.row, 1);
    element("chart-detail").textContent =
        pointed ? describeSlice(chart.lanes[pointed.row], pointed.slice) : "";
  };

  const paint = () => {
    const painter = new LanePainter(canvas, chart.lanes, range);
    painter.paintStates(timeline.colours);
    painter.paintSteps();
    painter.paintHandovers();
    drawAxis();
    drawCursor();
  };

  /** A range in the address names its chart, since the times of one mean nothing in another. */
  const rangeInAddress = () => {
    const [, key = "", from, to] = /^(?:(.+)@)?(\d+)-(\d+)$/.exec(view.get("range")) || [];
    const asked = {from: Number(from), to: Math.min(Number(to), chart.length)};
    return key === chart.key && asked.from < asked.to ? asked : {from: 0, to: chart.length};
  };

  const showChart = () => {
    const wanted = charts.find(each => each.key === view.get("show")) || charts[0];
    if (wanted !== chart || !element("chart-names").firstChild) {
      chart = wanted;
      pointed = null;
      element("chart-names").replaceChildren(...chart.lanes.map(nameButton));
      element("whole-path").hidden = chart !== charts[0];
      element("chart-headline").textContent = chart.headline;
      element("chart-notes").textContent = chart.notes.join(" ");
      element("chart-corner").textContent = chart.lanes[0]?.onPath ? "on the path" : "";
    }
    range = rangeInAddress();
    paint();
  };

  /**
   * @param {number} from
   * @param {number} length
   * @param {boolean} [replace]  the entry in the history
   */
  const showRange = (from, length, replace = false) => {
    const kept = Math.min(Math.max(Math.round(length), SHORTEST_RANGE), chart.length);
    const start = Math.max(0, Math.min(Math.round(from), chart.length - kept));
    const text = kept === chart.length ? "" : `${chart.key && chart.key + "@"}${start}-${start + kept}`;
    if (text !== view.get("range")) view.set({range: text}, {replace});
  };

  /** The middle of what shows of the slice that is pointed at, or else of the range. */
  const focusTime = () => {
    const shown = pointed && !cursor.hidden ? pointed.slice : range;
    return (Math.max(shown.from, range.from) + Math.min(shown.to, range.to)) / 2;
  };

  /** @param {number} factor */
  const zoomBy = factor => {
    const length = (range.to - range.from) * factor;
    showRange(focusTime() - length / 2, length);
  };

  /** @type {Record<string, () => void>} */
  const STEERING = {
    earlier: () => showRange(range.from - (range.to - range.from) / 2, range.to - range.from),
    later: () => showRange(range.from + (range.to - range.from) / 2, range.to - range.from),
    in : () => zoomBy(0.5),
    out: () => zoomBy(2),
    all: () => showRange(0, chart.length),
  };

  /**
   * @param {number} row
   * @param {number} time
   * @returns {Slice | undefined} the one at that time, or else the next, or else the last
   */
  const sliceNear = (row, time) => {
    const slices = chart.lanes[row]?.slices ?? [];
    return slices.find(slice => slice.to > time) ?? slices[slices.length - 1];
  };

  /**
   * @param {number} row
   * @param {Slice | undefined} slice
   */
  const moveCursor = (row, slice) => {
    if (!slice) return;
    pointed = {row, slice};
    const length = range.to - range.from;
    if (slice.to <= range.from || slice.from >= range.to) showRange(slice.from - length / 2, length, true);
    drawCursor();
    cursor.scrollIntoView({block: "nearest"});
  };

  /**
   * @param {number} rows
   * @param {number} slices
   */
  const step = (rows, slices) => {
    if (!pointed) return moveCursor(0, sliceNear(0, range.from));
    const row = pointed.row + rows, all = chart.lanes[pointed.row].slices;
    moveCursor(row, rows ? sliceNear(row, focusTime()) : all[all.indexOf(pointed.slice) + slices]);
  };

  /** Goes to the slice of the path that comes next, and from the last to the first. */
  const followPath = () => {
    const onPath = chart.lanes.flatMap((lane, row) => lane.steps.map(({from}) => ({from, row})));
    onPath.sort((a, b) => a.from - b.from);
    const isHere = (/** @type {{from: number, row: number}} */ {from, row}) =>
        row === pointed?.row && from >= pointed.slice.from && from < pointed.slice.to;
    const here = onPath.map(isHere).lastIndexOf(true), since = pointed ? focusTime() : range.from;
    const next = (here >= 0 ? onPath[here + 1] : onPath.find(({from}) => from >= since)) ?? onPath[0];
    if (next) moveCursor(next.row, sliceNear(next.row, next.from));
  };

  /** @type {Record<string, () => void>} */
  const KEYS = {
    ArrowLeft: () => step(0, -1),
    ArrowRight: () => step(0, 1),
    ArrowUp: () => step(-1, 0),
    ArrowDown: () => step(1, 0),
    "+": STEERING.in,
    "=": STEERING.in,
    "-": STEERING.out,
    0: STEERING.all,
    p: followPath,
    Enter: () => {
      const key = pointed && chart.lanes[pointed.row].show;
      if (key) showSubject(key);
    },
  };

  /** @param {MouseEvent} event */
  const placeOf = ({clientX, clientY}) => {
    const {left, top, width} = canvas.getBoundingClientRect();
    const share = Math.max(0, Math.min((clientX - left) / width, 1));
    return {
      time: range.from + share * (range.to - range.from),
      row: Math.floor((clientY - top) / LANE_PIXELS)
    };
  };

  /** @param {PointerEvent} event */
  const onPointer = event => {
    const {time, row} = placeOf(event), slice = sliceNear(row, time);
    pointed = slice && slice.from <= time && time <= slice.to ? {row, slice} : null;
    drawCursor();
    if (dragged !== null && dragged !== time)
      placeCursor({from: Math.min(dragged, time), to: Math.max(dragged, time)}, 0, chart.lanes.length);
  };

  area.addEventListener("pointermove", onPointer);
  area.addEventListener("pointerdown", event => {
    if (event.button !== 0) return;
    dragged = placeOf(event).time;
    area.setPointerCapture(event.pointerId);
    onPointer(event);
  });
  area.addEventListener("pointerup", event => {
    const {time} = placeOf(event), began = dragged ?? time;
    dragged = null;
    onPointer(event);
    if (Math.abs(shareOf(time) - shareOf(began)) * area.clientWidth >= LEAST_DRAG_PIXELS)
      showRange(Math.min(began, time), Math.abs(time - began));
  });
  area.addEventListener("pointercancel", () => {
    dragged = null;
    drawCursor();
  });
  frame.addEventListener("keydown", event => {
    if (!KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    KEYS[event.key]();
  });
  for (const button of document.querySelectorAll("[data-steer]"))
    button.addEventListener("click", STEERING[button.getAttribute("data-steer") || ""]);
  addEventListener("resize", paint);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paint);
  view.watch(["show", "range"], showChart);
}
