// What the page shows is kept in its address, so that reloading, Back and a pasted link bring it back.
// Controls only change this state, and everything is drawn from it.
"use strict";

/** @param {string} id */
const element = id => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @param {string} id */
const data = id => JSON.parse(element(id).textContent || "");

/**
 * @param {string} tag
 * @param {string} text  names reach the page only this way
 */
const textElement = (tag, text) => Object.assign(document.createElement(tag), {textContent: text});

/** Marks the entries of the history that the page made itself. Those of a link have no state. */
const OWN_ENTRY = "own";

/** A link's search could freeze the tab. If so, it moves to the key "held" until the reader asks for it. */
function stateInAddress() {
  const state = new URLSearchParams(location.hash.slice(1)), query = state.get("search") || "";
  if (history.state !== OWN_ENTRY && mayBeSlow(query)) {
    state.set("held", query);
    state.delete("search");
  } else if (query) {
    state.delete("held");
  }
  return state;
}

const view = {
  state: stateInAddress(),
  /** @type {{keys: string[], react: () => void, seen?: string}[]} */
  watchers: [],

  /** @param {string} key */
  get(key) {
    return this.state.get(key) || "";
  },

  /**
   * @param {Record<string, string>} changes  "" removes a key
   * @param {{replace?: boolean}} [options]  `replace` adds no step for Back to take
   */
  set(changes, options) {
    if (Object.entries(changes).every(([key, value]) => this.get(key) === value)) return;
    for (const [key, value] of Object.entries(changes)) {
      if (value)
        this.state.set(key, value);
      else
        this.state.delete(key);
    }
    try {
      history[options?.replace ? "replaceState" : "pushState"](OWN_ENTRY, "", `#${this.state}`);
    } catch {
      // A sandboxed frame has no history, and Safari limits the rate. The page works without.
    }
    this.notify();
  },

  /**
   * @param {string[]} keys
   * @param {() => void} react  is called at the start, and whenever one of the keys has changed
   */
  watch(keys, react) {
    this.watchers.push({keys, react});
  },

  notify() {
    for (const watcher of this.watchers) {
      const now = JSON.stringify(watcher.keys.map(key => this.get(key)));
      if (now === watcher.seen) continue;
      watcher.seen = now;
      watcher.react();
    }
  },
};

// Browsers send it for Back and Forward, and also when the address is edited.
addEventListener("popstate", () => {
  view.state = stateInAddress();
  view.notify();
});
addEventListener("DOMContentLoaded", () => view.notify());
