// Makes the list of slow spans one stop for Tab, in which the arrow keys move.
"use strict";

{
  const list = document.getElementById("slow-spans");
  const buttons = [...list?.querySelectorAll("button") ?? []];
  let current = 0;

  /** @param {number} position */
  const mark = position => {
    current = Math.max(0, Math.min(position, buttons.length - 1));
    buttons.forEach((button, at) => button.tabIndex = at === current ? 0 : -1);
  };

  list?.addEventListener("keydown", event => {
    const last = buttons.length - 1;
    const target = {ArrowUp: current - 1, ArrowDown: current + 1, Home: 0, End: last}[event.key];
    if (target === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    mark(target);
    buttons[current].focus();
  });
  list?.addEventListener("focusin", event => mark(buttons.findIndex(button => button === event.target)));

  view.watch(["show"], () => {
    const chosen = buttons.findIndex(button => button.dataset.show === view.get("show"));
    mark(chosen < 0 ? current : chosen);
    if (!list || chosen < 0) return;
    // Only the list may scroll, since the page is on its way to the graph.
    const {offsetTop, offsetHeight} = buttons[chosen];
    const least = offsetTop + offsetHeight - list.clientHeight;
    list.scrollTop = Math.max(least, Math.min(list.scrollTop, offsetTop));
  });
}
