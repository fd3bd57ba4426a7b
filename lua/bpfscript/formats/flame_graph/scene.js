// Works out from the view's state which stacks are drawn, how far they are zoomed, and what the search
// matches.
"use strict";

/** The keys that choose the stacks, and their tree. */
const TREE_KEYS = ["show", "time", "inverted", "zoom", "leafzoom"];
const SCENE_KEYS = [...TREE_KEYS, "search", "held", "only"];

/** @param {boolean} inverted  each direction has a zoom of its own, and both narrow the graph */
const zoomKey = inverted => inverted ? "leafzoom" : "zoom";

const NO_ZOOM = {
  zoom: "",
  leafzoom: ""
};

const scene = {
  subject: subjectOf(view.get("show")),
  /** The activity that is drawn, or "" for all. */
  time: "",
  /** What shares are shares of: the chosen time, before any search narrows it. */
  whole: {before: 0, after: 0},
  /** @type {Box[]} the root, and below it one for the stacks that the other direction is zoomed into */
  roots: [],
  /** The state that `roots` was made from. They keep their children while only the zoom changes. */
  rootsFrom: "",
  /** @type {Box[]} from the root to the box that fills the width */
  zoom: [],
  /** @type {Matches | null} of the search */
  matches: null,
  /** Why the search cannot be understood. */
  searchError: "",

  /** @returns {string[]} those that can be chosen */
  activities() {
    const present = words.activities.filter((_, at) => this.subject.recording.about.activities.includes(at));
    return present.length > 1 ? present : [];
  },

  findSubject() {
    if (this.subject.key !== view.get("show")) this.subject = subjectOf(view.get("show"));
  },

  /** @param {boolean} inverted */
  findRoots(inverted) {
    const {recording, key} = this.subject, tree = {recording, inverted};
    this.time = this.activities().find(activity => activity === view.get("time")) || "";
    const chosen = (/** @type {number[]} */ all) => this.time ? recording.during(all, this.time) : all;
    const stacks = chosen(this.subject.stacks), label = key ? this.subject.label : "all";
    this.whole = recording.sums(chosen(this.subject.whole));
    this.roots = [Box.root(tree, label, stacks)];
    const other = Box.root({recording, inverted: !inverted}, label, stacks);
    const zoomed = extendZoom([other], view.get(zoomKey(!inverted))).pop() || other;
    if (zoomed !== other) this.roots.push(Box.root(tree, `[zoomed to ${zoomed.name()}]`, zoomed.stacks));
  },

  findZoom() {
    const inverted = view.get("inverted") !== "";
    const from = JSON.stringify(TREE_KEYS.map(key => key === zoomKey(inverted) ? "" : view.get(key)));
    if (from !== this.rootsFrom) this.findRoots(inverted);
    this.rootsFrom = from;
    this.zoom = extendZoom(this.roots, view.get(zoomKey(inverted)));
    if (view.get("only") && this.matches) this.keepMatches(this.matches, view.get(zoomKey(inverted)));
  },

  findMatches() {
    const query = view.get("search").trim(), {recording} = this.subject;
    this.matches = null;
    this.searchError = "";
    try {
      if (query) this.matches = new Matches(recording, recording.names.map(matcher(query)));
    } catch (failure) {
      // Browsers put the reason last, after a copy of the expression.
      this.searchError = /** @type {Error} */ (failure).message.split(": ").pop() || "";
    }
  },

  /**
   * "Only matches" may empty the boxes of the zoom, but keeps them.
   * @param {Matches} matches
   * @param {string} text  of the zoom
   */
  keepMatches(matches, text) {
    const narrowed = this.zoom.map(box => box.narrowed(stack => matches.areIn(stack)));
    // A bundle that was chosen among the matches has other members than among all stacks.
    const followed = extendZoom(narrowed.slice(0, this.roots.length), text);
    this.zoom = followed.length < narrowed.length ? narrowed : followed;
  },
};

// These come before the watchers that draw.
view.watch(["show"], () => scene.findSubject());
view.watch(["show", "search"], () => scene.findMatches());
view.watch(SCENE_KEYS, () => scene.findZoom());
