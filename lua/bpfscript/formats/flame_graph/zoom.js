// A zoom as text for the address, and back. It has a step for each box below the root.
"use strict";

/**
 * Names can be very long, and positions would mean other frames once the page is written anew. So it is a
 * hash.
 * @param {Box} box
 */
function stepTo(box) {
  const text = `${box.tree.recording.kinds[box.frame]} ${box.name()}`;
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash >>> 0).toString(36);
}

/** @param {Box[]} path  a bundle becomes its first member and their number */
function zoomText(path) {
  const step = (/** @type {Box} */ box) =>
      box.frame === BUNDLE ? `${stepTo(box.children()[0])}-${box.children().length}` : stepTo(box);
  return path.filter(box => box.frame !== ROOT).map(box => box.step || step(box)).join(".");
}

/**
 * @param {Box[]} start
 * @param {string} text
 * @returns {Box[]} `start` and then the zoom's boxes, as far as its tree has the same boxes
 */
function extendZoom(start, text) {
  const path = [...start];
  for (const step of text ? text.split(".") : []) {
    const [wanted, members] = step.split("-");
    const isWanted = (/** @type {Box} */ child) => stepTo(child) === wanted;
    // In another tree, a bundle has other members.
    while (path[path.length - 1].frame === BUNDLE && !path[path.length - 1].children().some(isWanted))
      path.pop();
    const parent = path[path.length - 1], at = parent.children().findIndex(isWanted);
    if (at < 0) break;
    const boxes = parent.children().slice(at, at + Math.max(Number(members) || 1, 1));
    path.push(Object.assign(members ? parent.bundle(boxes) : boxes[0], {step}));
  }
  return path;
}
