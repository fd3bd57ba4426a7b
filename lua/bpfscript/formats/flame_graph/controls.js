// The controls above the graph, the buttons that choose a subject, and the legend. They follow the view's
// state.
"use strict";

const search = element("search");

/** @param {string} key  "" for everything */
function showSubject(key) {
  // Whatever else narrows the graph goes, so that the root has the figure that was clicked on.
  view.set({show: key, time: "", only: "", ...NO_ZOOM});
  scrollToZoom();
}

/** @param {string} colour */
function swatch(colour) {
  const shown = Object.assign(document.createElement("i"), {className: "swatch"});
  shown.style.background = colour;
  return shown;
}

/** @param {string} activity  "" for all */
function timeSwitch(activity) {
  const {recording, stacks} = scene.subject, label = document.createElement("label");
  const input =
      Object.assign(document.createElement("input"), {type: "radio", name: "time", value: activity});
  input.addEventListener("change", () => view.set({time: activity}));
  // After a click, the arrow keys are to move in the graph and not among these.
  label.addEventListener("click", event => {
    const isByKey = event.detail === 0;
    if (isByKey) return;
    event.preventDefault();
    view.set({time: activity});
    graph.focus({preventScroll: true});
  });
  if (activity) {
    const figure = briefFigure(recording.about, recording.sums(recording.during(stacks, activity)));
    label.append(input, swatch(words.shades[activity][0]), `${activity} `, textElement("small", figure));
  } else {
    label.append(input, "all");
  }
  return label;
}

function showLegend() {
  const {about, names} = scene.subject.recording;
  element("legend").replaceChildren(...about.legend.map(({colour, label}) => {
    const entry = textElement("span", label);
    entry.prepend(swatch(colour));
    return entry;
  }));
  const used = new Set(names.filter(name => meanings.has(name)));
  element("glossary")
      .replaceChildren(...words.meanings.flatMap(
          ([name, meaning]) => used.has(name) ? [textElement("dt", name), textElement("dd", meaning)] : []));
}

view.watch(["show"], () => {
  const {key, label} = scene.subject, activities = scene.activities();
  element("switch").replaceChildren(...(activities.length > 0 ? ["", ...activities] : []).map(timeSwitch));
  element("subject").hidden = !key;
  element("subject-label").textContent = label;
  for (const button of document.querySelectorAll("[data-show]"))
    button.setAttribute("aria-pressed", String(key !== "" && button.getAttribute("data-show") === key));
  showLegend();
});

view.watch(SCENE_KEYS, () => {
  for (const input of element("switch").querySelectorAll("input")) input.checked = input.value === scene.time;
  element("invert").checked = view.get("inverted") !== "";
  element("only").checked = view.get("only") !== "";
  element("reset").disabled = !view.get("zoom") && !view.get("leafzoom");
  const query = view.get("search") || view.get("held");
  if (search.value !== query) search.value = query;
});

/** One search is one step for Back, however many letters it has. */
let isTyping = false;
search.addEventListener("input", () => {
  view.set({search: search.value, held: ""}, {replace: isTyping});
  isTyping = true;
});
search.addEventListener("blur", () => isTyping = false);
addEventListener("popstate", () => isTyping = false);

element("invert").addEventListener(
    "change", () => view.set({inverted: element("invert").checked ? "1" : ""}));
element("only").addEventListener("change", () => view.set({only: element("only").checked ? "1" : ""}));
element("reset").addEventListener("click", () => {
  // The button is about to be disabled, and would take no keys.
  graph.focus({preventScroll: true});
  view.set(NO_ZOOM);
});
element("everything").addEventListener("click", () => showSubject(""));
document.addEventListener("click", ({target}) => {
  const key = target instanceof Element && target.closest("[data-show]")?.getAttribute("data-show");
  if (key) showSubject(key === view.get("show") ? "" : key);
});

// A link to a view opens on its graph.
addEventListener(
    "load", () => scrollY === 0 && (scene.subject.key || scene.zoom.length > 1) && scrollToZoom());
