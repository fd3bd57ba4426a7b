// Draws the scene, and has the box that the keyboard is on and the one that the mouse is over.
"use strict";

const ROW_PIXELS = 19, NARROWEST_PIXELS = 3, LABEL_PIXELS = 26, MOST_BOXES = 15000;
const graph = element("graph"), tip = element("tip"), meanings = new Map(words.meanings);

const drawn = {
  /** @type {Placed[]} in the order of the graph's elements. It begins with the boxes of the zoom. */
  placed: [],
  /** The position in `placed` of the box that the keyboard is on. */
  current: 0,
  /** @type {Box[]} */
  zoom: [],
  pixels: 0,
};

/** @param {Box} box */
function colourOf(box) {
  const {about, kinds} = box.tree.recording;
  if (about.isDiff)
    return words.tones.find(tone => !tone.upto || box.after <= box.before * tone.upto)?.colour || "";
  const shades = words.shades[kinds[box.frame] || "marker"];
  return shades[box.name().length % shades.length];
}

/**
 * @param {Box} box
 * @returns {string[]} its name, then what there is to say of it
 */
function describe(box) {
  const {recording, inverted} = box.tree, kind = recording.kinds[box.frame];
  const figuresOf = (/** @type {number[]} */ stacks) =>
      figures(recording.about, recording.sums(stacks), scene.whole);
  const lines = [
    box.name(),
    figures(recording.about, box, scene.whole) + (kind ? ` (${words.kindNames[kind] || kind})` : "")
  ];
  const parts = words.activities.map(name => ({name, stacks: recording.during(box.stacks, name)}))
                    .filter(part => part.stacks.length > 0);
  if (parts.length > 1) lines.push(...parts.map(part => `${part.name}: ${figuresOf(part.stacks)}`));
  const own = inverted ? [] : box.stacks.filter(stack => recording.depth(stack) === box.depth);
  if (own.length > 0 && own.length < box.stacks.length) lines.push(`itself: ${figuresOf(own)}`);
  const meaning = meanings.get(box.name());
  return meaning ? [...lines, meaning] : lines;
}

/** @param {number} position  in drawn.placed */
function select(position) {
  graph.children[drawn.current]?.classList.remove("current");
  drawn.current = position;
  graph.children[position]?.classList.add("current");
  const placed = drawn.placed[position];
  element("detail").textContent = placed ? describe(placed.box).join(" · ") : "";
  showMatchNumber();
}

/** @param {number} position  in drawn.placed; nothing happens at -1 */
function moveTo(position) {
  if (!drawn.placed[position]) return;
  select(position);
  scrollToBox();
}

/** @param {number} [lowest]  the share of the window's height that the current box must be above */
function scrollToBox(lowest = 1) {
  const box = (graph.children[drawn.current] || graph).getBoundingClientRect(),
        controls = element("controls");
  const top = getComputedStyle(controls).position === "sticky" ? controls.offsetHeight : 0;
  const bottom =
      Math.min(innerHeight * lowest, innerHeight - element("detail").offsetHeight) - 2 * ROW_PIXELS;
  scrollBy(0, Math.min(Math.max(0, box.top - bottom), box.top - top - ROW_PIXELS));
}

/** What was zoomed into is below its box, so this leaves room for it. */
const scrollToZoom = () => scrollToBox(0.6);

/** @param {Placed} placed */
function boxElement({box, row, left, width}) {
  const shown = document.createElement("div");
  shown.style.cssText =
      `left:${left * 100}%;width:${width * 100}%;top:${row * ROW_PIXELS}px;background-color:${colourOf(box)}`;
  if (row < scene.zoom.length - 1) shown.classList.add("above");
  if (box.frame === BUNDLE) shown.classList.add("bundle");
  if (width * drawn.pixels >= LABEL_PIXELS) shown.textContent = box.name();
  return shown;
}

function draw() {
  const {zoom} = scene, isEmpty = zoom.length === 1 && zoom[0].weight() === 0;
  drawn.zoom = zoom;
  drawn.pixels = graph.clientWidth;
  drawn.placed = isEmpty ? [] : layOut(zoom, NARROWEST_PIXELS / Math.max(drawn.pixels, 100), MOST_BOXES);
  // Keep what is on the screen in place: a page that got shorter would scroll.
  const rows = isEmpty ? 1 : drawn.placed[drawn.placed.length - 1].row + 1;
  const toBottom = scrollY > 0 ? innerHeight - graph.getBoundingClientRect().top : 0;
  graph.style.height = `${Math.max(rows * ROW_PIXELS, Math.min(toBottom, innerHeight))}px`;
  const boxes = document.createDocumentFragment();
  drawn.placed.forEach(placed => boxes.append(boxElement(placed)));
  graph.replaceChildren(isEmpty ? "Nothing to draw." : boxes);
  element("truncated").hidden = drawn.placed.length < MOST_BOXES;
  tip.hidden = true;
  showMatches();
  select(zoom.length - 1);
}

/** @param {Placed | null | undefined} target */
function zoomTo(target) {
  if (!target) return;
  const path = [];
  for (let /** @type {Placed | null} */ step = target; step; step = step.parent) path.unshift(step.box);
  view.set(target.parent ? {[zoomKey(target.box.tree.inverted)]: zoomText(path)} : NO_ZOOM);
  select(scene.zoom.length - 1);
  scrollToZoom();
}

/** @param {Event} event */
const boxAt = event => drawn.placed[Array.prototype.indexOf.call(graph.children, event.target)];

/** @param {PointerEvent} event */
function showTip(event) {
  const placed = event.pointerType === "touch" ? undefined : boxAt(event);
  tip.hidden = !placed;
  tip.replaceChildren(...(placed ? describe(placed.box) : []).map(line => textElement("p", line)));
  moveTip(event);
}

/** @param {MouseEvent} event */
function moveTip({clientX, clientY}) {
  const fitsBelow = clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.max(0, fitsBelow ? clientY + 18 : clientY - 10 - tip.offsetHeight)}px`;
}

graph.addEventListener("click", event => zoomTo(boxAt(event)));
graph.addEventListener("pointerover", showTip);
graph.addEventListener("pointermove", moveTip);
graph.addEventListener("pointerleave", () => tip.hidden = true);
// A phone changes the height whenever it hides its address bar.
addEventListener("resize", () => graph.clientWidth !== drawn.pixels && draw());

view.watch(SCENE_KEYS, () => {
  if (scene.zoom.length === drawn.zoom.length && scene.zoom.every((box, row) => box === drawn.zoom[row]))
    showMatches();
  else
    draw();
});
