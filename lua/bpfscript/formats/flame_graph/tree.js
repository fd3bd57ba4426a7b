// The call tree. A box finds its children when it is first drawn, so the work follows what is on the screen.
"use strict";

/** @typedef {number[]} Stack  its activity, its amounts before and after, then its frames, root first */
const ACTIVITY = 0, BEFORE = 1, AFTER = 2, FIRST_FRAME = 3;

/** The frames of boxes that stand for no one function. */
const ROOT = -1, BUNDLE = -2;

/** Few enough that zooming into a bundle shows its members. */
const BUNDLE_MEMBERS = 100;

/**
 * @param {number[]} calls  for each node of a tree: how many nodes before it its parent is, and its frame
 * @param {number[]} rows  for each stack: its activity, its amounts before and after, and the node of its
 *     leaf
 * @returns {Stack[]}
 */
function unpackStacks(calls, rows) {
  const unpacked = [];
  for (let row = 0; row < rows.length; row += FIRST_FRAME + 1) {
    const frames = [];
    for (let node = rows[row + FIRST_FRAME]; node > 0; node -= calls[2 * node])
      frames.push(calls[2 * node + 1]);
    unpacked.push(rows.slice(row, row + FIRST_FRAME).concat(frames.reverse()));
  }
  return unpacked;
}

class Box {
  /**
   * @param {number} frame
   * @param {number} depth  how many frames its stacks have in common
   * @param {boolean} inverted
   */
  constructor(frame, depth, inverted) {
    this.frame = frame;
    this.depth = depth;
    this.inverted = inverted;
    this.before = 0;
    this.after = 0;
    /** @type {Stack[]} */
    this.stacks = [];
    /** @type {Box[] | null} */
    this.known = null;
  }

  /** @param {Stack} stack */
  add(stack) {
    this.stacks.push(stack);
    this.before += stack[BEFORE];
    this.after += stack[AFTER];
  }

  /** In a difference both sides count, so that what is gone shows as well as what is new. */
  weight() {
    return this.before + this.after;
  }

  /** @returns {Box[]} the widest first */
  children() {
    if (this.known) return this.known;
    /** @type {Map<number, Box>} */
    const found = new Map();
    for (const stack of this.stacks) {
      if (FIRST_FRAME + this.depth >= stack.length) continue;
      const frame = stack[this.inverted ? stack.length - 1 - this.depth : FIRST_FRAME + this.depth];
      let child = found.get(frame);
      if (!child) found.set(frame, child = new Box(frame, this.depth + 1, this.inverted));
      child.add(stack);
    }
    return this.known = [...found.values()].sort((a, b) => b.weight() - a.weight() || a.frame - b.frame);
  }

  /**
   * @param {number} least  the weight of the narrowest box that can be drawn
   * @returns {Box[]} the children, with those that are too narrow in bundles
   */
  visibleChildren(least) {
    const children = this.children();
    const visible = children.filter(child => child.weight() >= least);
    const narrow = children.slice(visible.length);
    let members = [], weight = 0, left = narrow.reduce((sum, child) => sum + child.weight(), 0);
    for (const child of narrow) {
      members.push(child);
      weight += child.weight();
      left -= child.weight();
      const isFull = weight >= least && members.length >= BUNDLE_MEMBERS && left >= least;
      if (isFull || child === narrow[narrow.length - 1]) {
        visible.push(this.bundle(members));
        members = [];
        weight = 0;
      }
    }
    return visible;
  }

  /** @param {Box[]} members */
  bundle(members) {
    const bundle = new Box(BUNDLE, this.depth, this.inverted);
    bundle.known = members;
    for (const member of members) member.stacks.forEach(stack => bundle.add(stack));
    return bundle;
  }
}

/**
 * @typedef {object} Placed  a box on the screen
 * @property {Box} box
 * @property {Placed | null} parent
 * @property {number} row
 * @property {number} left  as a share of the graph's width
 * @property {number} width
 */

/**
 * @param {Box[]} zoom  from the root to the box that fills the width
 * @param {number} narrowest  as a share of the width
 * @param {number} most  boxes
 * @returns {Placed[]} row by row, from left to right
 */
function layOut(zoom, narrowest, most) {
  /** @type {Placed[]} */
  const placed = [];
  zoom.forEach((box, row) => placed.push({box, parent: placed[row - 1] || null, row, left: 0, width: 1}));
  const whole = zoom[zoom.length - 1].weight();
  for (let index = zoom.length - 1; index < placed.length && placed.length < most; index++) {
    const parent = placed[index];
    if (parent.box.frame === BUNDLE && index >= zoom.length) continue;
    let left = parent.left;
    for (const box of parent.box.visibleChildren(whole * narrowest)) {
      const width = box.weight() / whole;
      placed.push({box, parent, row: parent.row + 1, left, width});
      left += width;
    }
  }
  return placed;
}

/**
 * @param {Stack} stack
 * @param {boolean[]} wanted  for each frame
 * @param {number} [skipped]  frames to pass over, from the root or, if inverted, from the leaf
 * @param {boolean} [inverted]
 */
function holdsAny(stack, wanted, skipped = 0, inverted = false) {
  const end = stack.length - (inverted ? skipped : 0);
  for (let index = FIRST_FRAME + (inverted ? 0 : skipped); index < end; index++) {
    if (wanted[stack[index]]) return true;
  }
  return false;
}
