-- The modules that add to a page, in its order. Each has `section(page)`, which gives a bs.PageSection or nil.

---@class bs.PageSection
---@field place "top"|"cards"|"above"|"below"  under the headline, among the cards, or above or below the graph
---@field markup string
---@field data? table<string, any>  for `data(NAME)` in a script. A function is given `put`, and writes the JSON.
---@field scripts? string[]  files under flame_graph/
---@field styles? string[]  likewise

return {
  "bpfscript.formats.flame_graph.sections.why_section",
  "bpfscript.formats.flame_graph.sections.span_section",
  "bpfscript.formats.flame_graph.sections.waits_section",
  "bpfscript.formats.flame_graph.summary",
  "bpfscript.formats.flame_graph.sections.timeline_section",
}
