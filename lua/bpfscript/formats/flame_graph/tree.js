// The call tree. A box finds its children when it is first drawn, so the work follows what is on the screen.
"use strict";

/** The frames of boxes that stand for no one function. */
const ROOT = -1, BUNDLE = -2;

/** Few enough that zooming into a bundle shows its members. */
const BUNDLE_MEMBERS = 100;

/** @typedef {{recording: Recording, inverted: boolean}} Tree */

/**
 * @param {number} stack
 * @param {number[]} stacks
 * @param {number} low
 * @returns {number} the first position from `low` on whose stack is not below that one
 */
function positionOf(stack, stacks, low) {
  let high = stacks.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (stacks[middle] < stack)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

class Box {
  /**
   * @param {Tree} tree
   * @param {number} frame
   * @param {number} depth  how many frames its stacks have in common
   * @param {number[]} stacks
   */
  constructor(tree, frame, depth, stacks) {
    this.tree = tree;
    this.frame = frame;
    this.depth = depth;
    this.stacks = stacks;
    const sums = tree.recording.sums(stacks);
    this.before = sums.before;
    this.after = sums.after;
    /** Of a root. */
    this.label = "";
    /** How the address names it, once it is part of a zoom. */
    this.step = "";
    /**
     * @type {number[] | null} if inverted, the node that each stack goes on with; it spares a walk from the
     *     leaf
     */
    this.nodes = null;
    /** @type {Box[] | null} */
    this.known = null;
  }

  /**
   * @param {Tree} tree
   * @param {string} label
   * @param {number[]} stacks
   */
  static root(tree, label, stacks) {
    return Object.assign(new Box(tree, ROOT, 0, stacks), {label});
  }

  name() {
    if (this.frame !== BUNDLE) return this.tree.recording.names[this.frame] ?? this.label;
    return this.children().length === 1 ? "[1 narrow box]" : `[${this.children().length} narrow boxes]`;
  }

  /** In a difference both sides count, so that what is gone shows as well as what is new. */
  weight() {
    return this.before + this.after;
  }

  /** @returns {Box[]} the widest first */
  children() {
    if (this.known) return this.known;
    const children = this.tree.inverted ? this.callers() : this.callees();
    return this.known = children.sort((a, b) => b.weight() - a.weight() || a.frame - b.frame);
  }

  /** The stacks of a callee are consecutive, so this looks at few of them. */
  callees() {
    const {recording} = this.tree, {stacks} = this, callees = [];
    let start = 0;
    // The box's own stacks come last.
    while (start < stacks.length && recording.depth(stacks[start]) > this.depth) {
      const node = recording.nodeAt(stacks[start], this.depth + 1);
      const end = positionOf(recording.ends[node], stacks, start);
      callees.push(new Box(this.tree, recording.frames[node], this.depth + 1, stacks.slice(start, end)));
      start = end;
    }
    return callees;
  }

  callers() {
    const {recording} = this.tree, {stacks} = this;
    const nodes =
        this.nodes || stacks.map(stack => recording.nodeAt(stack, recording.depth(stack) - this.depth));
    this.nodes = null;
    /** @type {Map<number, {stacks: number[], nodes: number[]}>} */
    const found = new Map();
    for (let at = 0; at < nodes.length; at++) {
      const node = nodes[at];
      if (node === 0) continue;
      let caller = found.get(recording.frames[node]);
      if (!caller) found.set(recording.frames[node], caller = {stacks: [], nodes: []});
      caller.stacks.push(stacks[at]);
      caller.nodes.push(recording.parents[node]);
    }
    return [...found].map(
        ([frame, caller]) =>
            Object.assign(new Box(this.tree, frame, this.depth + 1, caller.stacks), {nodes: caller.nodes}));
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
    const bundle =
        new Box(this.tree, BUNDLE, this.depth, ascending(members.flatMap(member => member.stacks)));
    bundle.known = members;
    return bundle;
  }

  /** @param {(stack: number) => boolean} isKept */
  narrowed(isKept) {
    const box = new Box(this.tree, this.frame, this.depth, this.stacks.filter(isKept));
    return Object.assign(box, {label: this.label, step: this.step});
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
  if (whole === 0) return placed;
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
