// Marks what the search matches, says how much of the view that is, and steps from match to match.
"use strict";

/** @type {number[]} positions in drawn.placed */
let matchingBoxes = [];

/** @param {Placed} placed */
function isMatchingBox({box, row}) {
  const {matches} = scene;
  if (!matches || box.frame !== BUNDLE) return Boolean(matches?.wanted[box.frame]);
  return row >= scene.zoom.length &&
      box.stacks.some(stack => matches.areIn(stack, box.depth, box.tree.inverted));
}

function matchesText() {
  const {matches} = scene;
  if (view.get("held"))
    return "This expression from a link may be slow. To run it, press Enter in the field.";
  if (scene.searchError) return `Not a regular expression: ${scene.searchError}`;
  if (!matches) return "";
  if (!matches.wanted.includes(true))
    return /^\s*\/[^/]*$/.test(view.get("search")) ? "No match. A regular expression ends with /" :
                                                     "No match";
  const {recording} = scene.subject, zoomed = scene.zoom[scene.zoom.length - 1];
  const stacks = zoomed.stacks.filter(stack => matches.areIn(stack));
  if (stacks.length === 0) return "No match in this view";
  const where = scene.zoom.length > 1 || scene.subject.key ? " in this view" : "";
  return `Matches${where}: ${figures(recording.about, recording.sums(stacks), scene.whole)}`;
}

function showMatchNumber() {
  const number = matchingBoxes.indexOf(drawn.current) + 1, count = matchingBoxes.length;
  element("steps").hidden = count === 0;
  element("match-number").textContent =
      number ? `${number} of ${count}` : `${count} ${count === 1 ? "box" : "boxes"}`;
}

function showMatches() {
  const boxes = [...graph.children];
  for (const position of matchingBoxes) boxes[position]?.classList.remove("match");
  matchingBoxes = drawn.placed.flatMap((placed, position) => isMatchingBox(placed) ? [position] : []);
  for (const position of matchingBoxes) boxes[position].classList.add("match");
  graph.classList.toggle("searching", scene.matches !== null);
  element("matched").textContent = matchesText();
  element("search").setAttribute("aria-invalid", String(scene.searchError !== ""));
  showMatchNumber();
}

/** @param {1 | -1} step */
function moveToMatch(step) {
  const order = step > 0 ? matchingBoxes : [...matchingBoxes].reverse();
  if (order.length === 0) return;
  graph.focus({preventScroll: true});
  moveTo(order.find(position => (position - drawn.current) * step > 0) ?? order[0]);
}

element("next").addEventListener("click", () => moveToMatch(1));
element("previous").addEventListener("click", () => moveToMatch(-1));
