// Unpacks what tree_data.lua and page_subjects.lua wrote.
"use strict";

/**
 * @typedef {object} About
 * @property {string} unit
 * @property {boolean} isDiff
 * @property {boolean} isEstimate
 * @property {string} suffix
 * @property {{colour: string, label: string}[]} legend
 * @property {number[]} activities  by the id of labels: a position in `words.activities`, or -1
 */

/**
 * @type {{activities: string[], kindNames: Record<string, string>, shades: Record<string, string[]>,
 *     tones: {upto?: number, colour: string}[], meanings: [string, string][]}}
 */
const words = data("words");

/**
 * A tree of calls, in which a node comes after its parent, and the stacks that end in its nodes. Stacks are
 * numbered so that those under one node are consecutive. Every list of stacks is in ascending order.
 */
class Recording {
  /** @param {{about: About, frames: string[], calls: number[], stacks: number[]}} packed */
  constructor({about, frames, calls, stacks}) {
    this.about = about;
    const lines = frames.join("\n").split("\n");
    this.kinds = lines.map(line => line.slice(0, line.indexOf(" ")));
    this.names = lines.map(line => line.slice(line.indexOf(" ") + 1));

    const nodes = calls.length / 2, count = stacks.length / 4;
    this.parents = new Int32Array(nodes);
    this.frames = new Int32Array(nodes);
    this.depths = new Int32Array(nodes);
    for (let node = 1; node < nodes; node++) {
      this.parents[node] = node - calls[2 * node];
      this.frames[node] = calls[2 * node + 1];
      this.depths[node] = this.depths[this.parents[node]] + 1;
    }
    const {ends, numbers} = numberStacks(this.parents, stacks);
    /** By node: the first stack past those under it. */
    this.ends = ends;
    /** By the position of a sample in the file: its stack. */
    this.numbers = numbers;

    /** @type {number[]} */
    this.all = [];
    this.labels = new Int32Array(count);
    this.before = new Float64Array(count);
    this.after = new Float64Array(count);
    this.leaves = new Int32Array(count);
    for (let sample = 0; sample < count; sample++) {
      const stack = numbers[sample];
      this.all.push(sample);
      this.labels[stack] = stacks[4 * sample];
      this.before[stack] = stacks[4 * sample + 1];
      this.after[stack] = stacks[4 * sample + 2];
      this.leaves[stack] = stacks[4 * sample + 3];
    }
  }

  /** @param {number} stack */
  depth(stack) {
    return this.depths[this.leaves[stack]];
  }

  /**
   * @param {number} stack
   * @param {number} depth
   */
  nodeAt(stack, depth) {
    let node = this.leaves[stack];
    while (node > 0 && this.depths[node] > depth) node = this.parents[node];
    return node;
  }

  /**
   * @param {number[]} stacks
   * @param {string} activity
   */
  during(stacks, activity) {
    const position = words.activities.indexOf(activity);
    return stacks.filter(stack => this.about.activities[this.labels[stack]] === position);
  }

  /** @param {number[]} stacks */
  sums(stacks) {
    let before = 0, after = 0;
    for (const stack of stacks) {
      before += this.before[stack];
      after += this.after[stack];
    }
    return {before, after};
  }
}

/**
 * @param {Int32Array} parents
 * @param {number[]} stacks  as in the file
 */
function numberStacks(parents, stacks) {
  const sizes = new Int32Array(parents.length), ends = new Int32Array(parents.length);
  for (let at = 3; at < stacks.length; at += 4) sizes[stacks[at]]++;
  for (let node = parents.length - 1; node > 0; node--) sizes[parents[node]] += sizes[node];
  // Each node hands out its numbers, first to its children and then to its own stacks.
  const next = new Int32Array(parents.length);
  for (let node = 1; node < parents.length; node++) {
    next[node] = next[parents[node]];
    ends[node] = next[parents[node]] += sizes[node];
  }
  const numbers = new Int32Array(stacks.length / 4).map((_, sample) => next[stacks[4 * sample + 3]]++);
  return {ends, numbers};
}

/** @param {number[]} stacks */
const ascending = stacks => stacks.sort((a, b) => a - b);

/** Where the stacks of a recording have some wanted frames. */
class Matches {
  /**
   * @param {Recording} recording
   * @param {boolean[]} wanted  for each frame
   */
  constructor(recording, wanted) {
    this.recording = recording;
    this.wanted = wanted;
    const {parents, frames, depths} = recording;
    /** By node: the depths of the first and the last match on the way to it, or 0. */
    this.first = new Int32Array(parents.length);
    this.last = new Int32Array(parents.length);
    for (let node = 1; node < parents.length; node++) {
      const here = wanted[frames[node]] ? depths[node] : 0;
      this.first[node] = this.first[parents[node]] || here;
      this.last[node] = here || this.last[parents[node]];
    }
  }

  /**
   * @param {number} stack
   * @param {number} [skipped]  frames to pass over, from the root or, if inverted, from the leaf
   * @param {boolean} [inverted]
   */
  areIn(stack, skipped = 0, inverted = false) {
    const leaf = this.recording.leaves[stack];
    if (!inverted) return this.last[leaf] > skipped;
    return this.first[leaf] > 0 && this.first[leaf] <= this.recording.depths[leaf] - skipped;
  }
}

/** @type {Recording[]} */
const recordings = [];

/** @param {number} number  the page's own is 0 */
const recordingAt = number => recordings[number] ??= new Recording(data(`tree-${number}`));

/**
 * @typedef {object} Subject  what the graph is of
 * @property {string} key  "" for everything
 * @property {string} label
 * @property {Recording} recording
 * @property {number[]} stacks
 * @property {number[]} whole  the stacks that shares are shares of
 */

/**
 * @type {{key: string, label: string, isWhole?: boolean, tree?: number, labels?: string, samples?:
 *     string}[]}
 */
const packedSubjects = data("subjects");

/** @param {string} gaps  from each id to the next */
function unpackIds(gaps) {
  let id = 0;
  return gaps ? gaps.split(",").map(gap => id += Number(gap)) : [];
}

/**
 * @param {string} key
 * @returns {Subject} everything, if the page has no such subject
 */
function subjectOf(key) {
  const packed = packedSubjects.find(subject => subject.key === key) || {key: "", label: ""};
  const recording = recordingAt(packed.tree || 0);
  let stacks = recording.all;
  if (packed.samples !== undefined) {
    stacks = ascending(unpackIds(packed.samples).map(id => recording.numbers[id - 1]));
  } else if (packed.labels !== undefined) {
    const wanted = new Set(unpackIds(packed.labels));
    stacks = stacks.filter(stack => wanted.has(recording.labels[stack]));
  }
  return {
    key: packed.key,
    label: packed.label,
    recording,
    stacks,
    whole: packed.isWhole ? stacks : recording.all
  };
}
