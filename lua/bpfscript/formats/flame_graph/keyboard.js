// The keys. They work wherever the focus is, unless the element that has it needs them.
"use strict";

/** @param {number} step */
function moveAlongRow(step) {
  if (drawn.placed[drawn.current + step]?.row === drawn.placed[drawn.current]?.row)
    moveTo(drawn.current + step);
}

/** @type {Record<string, () => void>} */
const ARROW_KEYS = {
  ArrowLeft: () => moveAlongRow(-1),
  ArrowRight: () => moveAlongRow(1),
  ArrowUp: () => moveTo(drawn.placed.findIndex(placed => placed === drawn.placed[drawn.current].parent)),
  ArrowDown: () => moveTo(drawn.placed.findIndex(placed => placed.parent === drawn.placed[drawn.current])),
};

/** @type {Record<string, () => void>} */
const PAGE_KEYS = {
  "/": () => {
    search.focus();
    search.select();
  },
  i: () => element("invert").click(),
  n: () => moveToMatch(1),
  N: () => moveToMatch(-1),
  Backspace: () => zoomTo(drawn.placed[scene.zoom.length - 2]),
  Escape: () => view.set({show: "", search: "", held: "", ...NO_ZOOM}),
};
for (const number of [1, 2, 3, 4])
  PAGE_KEYS[number] = () => element("switch").querySelectorAll("input")[number - 1]?.click();

/** @type {Record<string, (event: KeyboardEvent) => void>} */
const SEARCH_KEYS = {
  Enter: event => {
    if (view.get("held"))
      view.set({search: view.get("held"), held: ""});
    else
      moveToMatch(event.shiftKey ? -1 : 1);
  },
  Escape: () => {
    view.set({search: "", held: ""});
    graph.focus({preventScroll: true});
  },
};

/**
 * @param {KeyboardEvent} event
 * @returns {((event: KeyboardEvent) => void) | undefined}
 */
function actionOf({key, target}) {
  if (target === search) return SEARCH_KEYS[key];
  if (key === "Enter" && (target === graph || target === document.body))
    return () => zoomTo(drawn.placed[drawn.current]);
  const move = ARROW_KEYS[key], isOnSwitch = target instanceof HTMLInputElement && target.type === "radio";
  if (!move || isOnSwitch) return PAGE_KEYS[key];
  return () => {
    graph.focus({preventScroll: true});
    move();
    scrollToBox();
  };
}

document.addEventListener("keydown", event => {
  const isTaken =
      event.defaultPrevented || event.isComposing || event.ctrlKey || event.metaKey || event.altKey;
  const action = isTaken ? undefined : actionOf(event);
  if (action) {
    event.preventDefault();
    action(event);
  }
});
