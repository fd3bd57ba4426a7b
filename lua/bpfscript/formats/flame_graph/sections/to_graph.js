// The sections can fill the first screen, so the first one has a way past them.
"use strict";

element("to-graph").addEventListener("click", () => {
  element("graph").focus({preventScroll: true});
  scrollToZoom();
});
