// Unpacks what tree_data.lua and page_subjects.lua wrote. A stack is known by its position in its recording.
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

class Recording {
  /** @param {{about: About, frames: string[], calls: number[], stacks: number[]}} packed */
  constructor({about, frames, calls, stacks}) {
    this.about = about;
    const lines = frames.join("\n").split("\n");
    this.kinds = lines.map(line => line.slice(0, line.indexOf(" ")));
    this.names = lines.map(line => line.slice(line.indexOf(" ") + 1));

    /** @type {number[]} */
    this.all = Array.from({length: stacks.length / 4}, (_, stack) => stack);
    this.labels = this.all.map(stack => stacks[4 * stack]);
    this.before = this.all.map(stack => stacks[4 * stack + 1]);
    this.after = this.all.map(stack => stacks[4 * stack + 2]);

    const depths = new Int32Array(calls.length / 2);
    for (let node = 1; node < depths.length; node++) depths[node] = depths[node - calls[2 * node]] + 1;
    /** Where each stack begins in `frames`, and last where they end. */
    this.starts = new Uint32Array(this.all.length + 1);
    for (const stack of this.all) this.starts[stack + 1] = this.starts[stack] + depths[stacks[4 * stack + 3]];
    /** Of all stacks, each root first. */
    this.frames = new Int32Array(this.starts[this.all.length]);
    for (const stack of this.all) {
      let at = this.starts[stack + 1];
      for (let node = stacks[4 * stack + 3]; node > 0; node -= calls[2 * node])
        this.frames[--at] = calls[2 * node + 1];
    }
  }

  /** @param {number} stack */
  depth(stack) {
    return this.starts[stack + 1] - this.starts[stack];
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

  /**
   * @param {number} stack
   * @param {boolean[]} wanted  for each frame
   * @param {number} [skipped]  frames to pass over, from the root or, if inverted, from the leaf
   * @param {boolean} [inverted]
   */
  holdsAny(stack, wanted, skipped = 0, inverted = false) {
    const end = this.starts[stack + 1] - (inverted ? skipped : 0);
    for (let at = this.starts[stack] + (inverted ? 0 : skipped); at < end; at++) {
      if (wanted[this.frames[at]]) return true;
    }
    return false;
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

/** @param {string} gaps  between ascending ids */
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
    stacks = unpackIds(packed.samples).map(id => id - 1);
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
