// Draws the tree of tree.js and answers the mouse and the keyboard. Names reach the page only as textContent.
"use strict";

/** @param {string} id */
const element = id => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @param {string} id */
const data = id => JSON.parse(element(id).textContent || "");

/**
 * @type {{unit: string, isDiff: boolean, isEstimate: boolean, suffix: string, activities: string[],
 *     kindNames: Record<string, string>, shades: Record<string, string[]>, tones: {upto?:
 *     number, colour: string}[]}}
 */
const about = data("about");
/** @type {string[]} */
const frameLines = data("frames").join("\n").split("\n");
const kinds = frameLines.map(line => line.slice(0, line.indexOf(" ")));
const names = frameLines.map(line => line.slice(line.indexOf(" ") + 1));
const stacks = unpackStacks(data("calls"), data("stacks"));

const ROW_PIXELS = 19, NARROWEST_PIXELS = 3, LABEL_PIXELS = 26, MOST_BOXES = 15000;
const graph = element("graph"), tip = element("tip"), search = element("search");
const switches =
    [...document.getElementsByName("activity")].map(input => /** @type {HTMLInputElement} */ (input));

const view = {
  /** @type {Box[]} from the root to the box that fills the width */
  zoom: [],
  /** @type {Placed[]} in the order of the graph's elements */
  placed: [],
  /** The position in `placed` of the box that the keyboard is on. */
  current: 0,
  /** @type {boolean[] | null} for each frame, whether the search matches it */
  matches: null,
  /** What shares are shares of: the chosen time, before any search narrows it. */
  whole: new Box(ROOT, 0, false),
};

/** @param {number} value */
function amount(value) {
  const suffix = about.suffix;
  const mark = about.isEstimate && value !== 0 ? "~" : "";
  if (about.unit !== "nanoseconds")
    return `${mark}${value.toLocaleString("en", {maximumFractionDigits: 2})} ${about.unit}${suffix}`;
  const power = [3, 2, 1].find(candidate => Math.abs(value) >= 1000 ** candidate) || 0;
  const scaled = value / 1000 ** power, size = Math.abs(scaled);
  const decimals = size >= 100 || size === 0 ? 0 : size >= 10 ? 1 : 2;
  return `${scaled.toFixed(decimals)} ${["ns", "us", "ms", "s"][power]}${suffix}`;
}

/** @param {number} share */
const percent = share => `${(share * 100 || 0).toFixed(1)}%`;

/** @param {Box} box */
function figures({before, after}) {
  if (!about.isDiff) return `${amount(after)}, ${percent(after / view.whole.after)}`;
  const change =
      before === 0 && after > 0 ? "new" : (after > before ? "+" : "") + percent(after / before - 1);
  return `${amount(before)} → ${amount(after)}, ${change}`;
}

/** @param {Box} box */
function nameOf(box) {
  if (box.frame !== BUNDLE) return names[box.frame] ?? "all";
  return box.children().length === 1 ? "[1 narrow box]" : `[${box.children().length} narrow boxes]`;
}

/** @param {Box} box */
function colourOf(box) {
  if (about.isDiff)
    return about.tones.find(tone => !tone.upto || box.after <= box.before * tone.upto)?.colour || "";
  const shades = about.shades[kinds[box.frame] || "marker"];
  return shades[nameOf(box).length % shades.length];
}

/**
 * @param {Box} box
 * @returns {string[]} its name, then what there is to say of it
 */
function describe(box) {
  const kind = kinds[box.frame];
  const lines = [nameOf(box), figures(box) + (kind ? ` (${about.kindNames[kind] || kind})` : "")];
  const own = new Box(ROOT, 0, false), parts = about.activities.map(() => new Box(ROOT, 0, false));
  for (const stack of box.stacks) {
    parts[stack[ACTIVITY]]?.add(stack);
    if (stack.length === FIRST_FRAME + box.depth) own.add(stack);
  }
  if (parts.filter(part => part.weight() > 0).length > 1)
    parts.forEach((part, at) => part.weight() > 0 && lines.push(`${about.activities[at]}: ${figures(part)}`));
  if (!box.inverted && own.weight() > 0 && own.stacks.length < box.stacks.length)
    lines.push(`itself: ${figures(own)}`);
  return lines;
}

/** @param {number} position  in view.placed */
function select(position) {
  graph.children[view.current]?.classList.remove("current");
  view.current = position;
  graph.children[position]?.classList.add("current");
  element("detail").textContent =
      view.placed[position] ? describe(view.placed[position].box).join(" · ") : "";
}

function showMatches() {
  const {matches, placed, whole, zoom} = view;
  graph.classList.toggle("searching", matches !== null);
  placed.forEach(({box, row}, position) => {
    const hidden = matches && box.frame === BUNDLE && row >= zoom.length &&
        box.stacks.some(stack => holdsAny(stack, matches, box.depth, box.inverted));
    graph.children[position].classList.toggle("match", Boolean(hidden || matches?.[box.frame]));
  });
  const matched = new Box(ROOT, 0, false);
  if (matches) whole.stacks.forEach(stack => holdsAny(stack, matches) && matched.add(stack));
  element("matched").textContent = !matches ? "" :
      matched.weight()                      ? `Matches: ${figures(matched)}` :
                                              "No match";
}

/**
 * @param {Placed} placed
 * @param {number} pixels  the graph's width
 */
function boxElement({box, row, left, width}, pixels) {
  const shown = document.createElement("div");
  shown.style.cssText =
      `left:${left * 100}%;width:${width * 100}%;top:${row * ROW_PIXELS}px;background-color:${colourOf(box)}`;
  shown.classList.toggle("above", row < view.zoom.length - 1);
  shown.classList.toggle("bundle", box.frame === BUNDLE);
  if (width * pixels >= LABEL_PIXELS) shown.textContent = nameOf(box);
  return shown;
}

function draw() {
  const pixels = Math.max(graph.clientWidth, 100), isEmpty = view.zoom[0].weight() === 0;
  view.placed = isEmpty ? [] : layOut(view.zoom, NARROWEST_PIXELS / pixels, MOST_BOXES);
  const boxes = document.createDocumentFragment();
  view.placed.forEach(placed => boxes.append(boxElement(placed, pixels)));
  graph.replaceChildren(isEmpty ? "Nothing to draw." : boxes);
  // Keep what is on the screen in place: a page that got shorter would scroll.
  const rows = isEmpty ? 0 : view.placed[view.placed.length - 1].row + 1;
  const toBottom = scrollY > 0 ? innerHeight - graph.getBoundingClientRect().top : 0;
  graph.style.height = `${Math.max(rows * ROW_PIXELS, Math.min(toBottom, innerHeight))}px`;
  element("truncated").hidden = view.placed.length < MOST_BOXES;
  element("reset").disabled = view.zoom.length === 1;
  tip.hidden = true;
  showMatches();
  select(view.zoom.length - 1);
}

/** @param {Placed | null | undefined} target */
function zoomTo(target) {
  if (!target) return;
  view.zoom = [];
  for (let /** @type {Placed | null} */ step = target; step; step = step.parent) view.zoom.push(step.box);
  view.zoom.reverse();
  draw();
  const zoomed = graph.children[view.current];
  zoomed.scrollIntoView({block: "nearest"});
  // What was zoomed into is below the box, so leave room for it.
  scrollBy(0, Math.max(0, zoomed.getBoundingClientRect().top - innerHeight * 0.6));
}

/** Starts from the stacks again, and stays zoomed in as far as the new tree has the same boxes. */
function rebuild() {
  const activity = about.activities.indexOf(switches.find(input => input.checked)?.value || "all");
  const inverted = element("invert").checked, only = element("only").checked && view.matches;
  const root = new Box(ROOT, 0, inverted);
  view.whole = new Box(ROOT, 0, inverted);
  for (const stack of stacks) {
    if (activity >= 0 && stack[ACTIVITY] !== activity) continue;
    view.whole.add(stack);
    if (!only || holdsAny(stack, only)) root.add(stack);
  }
  const earlier = view.zoom.filter(box => box.frame >= 0 && box.inverted === inverted);
  view.zoom = [root];
  for (const {frame} of earlier) {
    const same = view.zoom[view.zoom.length - 1].children().find(child => child.frame === frame);
    if (!same) break;
    view.zoom.push(same);
  }
  draw();
}

/**
 * @param {string} query  text in any case, "a whole name", or a /regular expression/
 * @returns {(name: string) => boolean}
 */
function matcher(query) {
  const inner = query.slice(1, -1), lower = query.toLowerCase();
  if (/^".+"$/.test(query)) return name => name === inner;
  if (!/^\/.+\/$/.test(query)) return name => name.toLowerCase().includes(lower);
  try {
    const pattern = new RegExp(inner);
    return name => pattern.test(name);
  } catch {
    return () => false;
  }
}

/** @param {string} query */
function find(query) {
  search.value = query;
  view.matches = query ? names.map(matcher(query)) : null;
  if (element("only").checked)
    rebuild();
  else
    showMatches();
}

/** @param {number} position  in view.placed; nothing happens at -1 */
function moveTo(position) {
  if (!view.placed[position]) return;
  select(position);
  graph.children[position].scrollIntoView({block: "nearest"});
}

/** @param {number} step */
function moveAlongRow(step) {
  if (view.placed[view.current + step]?.row === view.placed[view.current]?.row) moveTo(view.current + step);
}

function moveToNextMatch() {
  const found = [...graph.children].flatMap((box, at) => box.classList.contains("match") ? [at] : []);
  graph.focus({preventScroll: true});
  moveTo(found.find(position => position > view.current) ?? found[0]);
}

/** @type {Record<string, () => void>} */
const GRAPH_KEYS = {
  ArrowLeft: () => moveAlongRow(-1),
  ArrowRight: () => moveAlongRow(1),
  ArrowUp: () => moveTo(view.placed.findIndex(placed => placed === view.placed[view.current].parent)),
  ArrowDown: () => moveTo(view.placed.findIndex(placed => placed.parent === view.placed[view.current])),
  Enter: () => zoomTo(view.placed[view.current]),
  Backspace: () => zoomTo(view.placed[view.zoom.length - 2]),
};

/** @type {Record<string, () => void>} */
const PAGE_KEYS = {
  "/": () => {
    search.focus();
    search.select();
  },
  i: () => element("invert").click(),
  n: moveToNextMatch,
  Escape: () => {
    find("");
    zoomTo(view.placed[0]);
  },
};
switches.forEach((input, index) => PAGE_KEYS[index + 1] = () => input.click());

/** @type {Record<string, () => void>} */
const SEARCH_KEYS = {
  Enter: moveToNextMatch,
  Escape: () => {
    find("");
    graph.focus({preventScroll: true});
  },
};

/** @param {KeyboardEvent} event */
function onKey(event) {
  const onGraph = event.target === graph ? GRAPH_KEYS[event.key] : undefined;
  const action = event.target === search ? SEARCH_KEYS[event.key] : onGraph || PAGE_KEYS[event.key];
  if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    action();
  }
}

/** @param {Event} event */
const boxAt = event => view.placed[Array.prototype.indexOf.call(graph.children, event.target)];

/** @param {MouseEvent} event */
function showTip(event) {
  const placed = boxAt(event);
  tip.hidden = !placed;
  const lines = placed ? describe(placed.box) : [];
  tip.replaceChildren(...lines.map(line => Object.assign(document.createElement("p"), {textContent: line})));
  moveTip(event);
}

/** @param {MouseEvent} event */
function moveTip({clientX, clientY}) {
  const fitsBelow = clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${fitsBelow ? clientY + 18 : clientY - 10 - tip.offsetHeight}px`;
}

document.addEventListener("keydown", onKey);
graph.addEventListener("click", event => zoomTo(boxAt(event)));
graph.addEventListener("mouseover", showTip);
graph.addEventListener("mousemove", moveTip);
graph.addEventListener("mouseleave", () => tip.hidden = true);
search.addEventListener("input", () => find(search.value));
element("reset").addEventListener("click", () => zoomTo(view.placed[0]));
for (const input of [...switches, element("invert"), element("only")])
  input.addEventListener("change", rebuild);
for (const button of document.querySelectorAll("[data-frame]")) {
  const query = `"${button.getAttribute("data-frame")}"`;
  button.addEventListener("click", () => find(search.value === query ? "" : query));
}
addEventListener("resize", draw);
rebuild();
