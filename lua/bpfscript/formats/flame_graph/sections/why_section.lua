-- The section that a page opens with: the diagnosis that why.lua prints. Each step shows its time in the graph.

local diagnosis_text = require "bpfscript.profile.why.diagnosis_text"
local difference = require "bpfscript.profile.difference"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local pieces = require "bpfscript.formats.flame_graph.sections.pieces"
local stack_groups = require "bpfscript.profile.stack_groups"
local style = require "bpfscript.formats.flame_graph.style"
local text = require "bpfscript.util.text"
local why = require "bpfscript.profile.why"

local why_section = {}

-- A deadlock can have any number of threads.
local MOST_STEPS = 20

---@class bs.WhyDraft
---@field page bs.Page
---@field evidence bs.DiagnosisEvidence
---@field labels table<bs.ThreadPart, core.LabelSums[]>  that may have samples of that part
---@field is_split table<core.LabelSums, boolean>  some of its samples are in lock functions, and some are not

---@param page bs.Page
---@param evidence bs.DiagnosisEvidence
---@return bs.WhyDraft
local function draft_of(page, evidence)
  local profile = page.value --[[@as bs.Profile]]
  local is_split = {}
  local by_part = model.memo(function()
    return {}
  end)
  for _, labels in ipairs(page.labels) do
    local plain, locking =
      evidence.times:part_of(profile, labels), evidence.times:part_of(profile, labels, true)
    for _, part in pairs { plain, locking } do
      table.insert(by_part[part], labels)
    end
    is_split[labels] = plain and locking and plain.total > 0
  end
  return { page = page, evidence = evidence, labels = by_part, is_split = is_split }
end

---Only a stack tells a wait for a lock from an idle one that has the same cause.
---@param draft bs.WhyDraft
---@param label_ids integer[]
---@param parts bs.ThreadPart[]
---@return integer[]  the samples with those labels that are in one of the parts
local function samples_in(draft, label_ids, parts)
  local samples, profile = draft.page.samples, draft.page.value --[[@as bs.Profile]]
  local has_labels, is_wanted, frames = lists.set(label_ids), lists.set(parts), {}
  local function label_key(labels)
    return has_labels[labels.id] and ""
  end
  local grouping = stack_groups.new(samples, "nothing", { label_key = label_key })
  local ids = grouping:member_ids(1)
  grouping:close()
  return lists.filter(ids, function(id)
    return is_wanted[draft.evidence.times:part_of(profile, samples:sample(id, frames))]
  end)
end

---@param draft bs.WhyDraft
---@param line bs.DiagnosisLine
---@param key string
---@param is_holder boolean  its figure is only what it explains of the wait above
---@return string?  the key of its subject; nil for a holder that was filtered out
local function subject_of(draft, line, key, is_holder)
  local parts, label_ids, is_split = draft.evidence.parts[line.step], {}, false
  for _, part in ipairs(parts) do
    for _, labels in ipairs(draft.labels[part]) do
      label_ids[#label_ids + 1], is_split = labels.id, is_split or draft.is_split[labels]
    end
  end
  label_ids = lists.unique(label_ids)
  return label_ids[1]
    and draft.page:subject {
      key = key,
      label = ("%s: %s%s"):format(line.thread, line.doing, is_holder and " (all of that time)" or ""),
      labels = not is_split and label_ids or nil,
      samples = is_split and samples_in(draft, label_ids, parts) or nil,
    }
end

---@param draft bs.WhyDraft
---@param block bs.DiagnosisBlock
---@param number integer  of the chain
---@param key string  of the block
---@return string
local function chain_markup(draft, block, number, key)
  local items, chain = {}, block.chains[number]
  for position, line in ipairs(table.move(chain, 1, MOST_STEPS, 1, {})) do
    local is_first = position == 1
    local subject = subject_of(draft, line, ("%s.%d.%d"):format(key, number, position), not is_first)
    items[position] = (is_first and '<li class="first">' or "<li>")
      .. (subject and style.markup('<button data-show="%s">', subject) or "<button disabled>")
      .. style.markup(
        '<b>%s</b> <b>%s</b> <code>%s</code> <code class="what">%s</code>',
        is_first and block.kind ~= "deadlock" and number .. "." or "",
        text.time(line.total),
        (is_first and "" or "→ ") .. line.thread,
        line.doing
      )
      .. pieces.stack_line(line.stack)
      .. (line.command and pieces.stack_line("$ " .. line.command) or "")
      .. "</button></li>"
  end
  if #chain > MOST_STEPS then
    local more = ("and %s more, which why.lua lists"):format(text.number(#chain - MOST_STEPS))
    items[#items + 1] = style.markup('<li class="more aside">%s</li>', more)
  end
  return table.concat(items, "\n")
end

---@param draft bs.WhyDraft
---@param block bs.DiagnosisBlock
---@param key string
---@return string
local function block_markup(draft, block, key)
  local chains = {}
  for number in ipairs(block.chains) do
    chains[number] = chain_markup(draft, block, number, key)
  end
  local more = block.omitted > 0
    and pieces.note(("and %s more, which why.lua --top N lists"):format(text.number(block.omitted)))
  local list = ('<ol class="rows">\n%s\n</ol>%s'):format(table.concat(chains, "\n"), more or "")
  if block.is_aside then
    return style.markup("<details><summary>%s</summary>", block.title) .. list .. "</details>"
  end
  return style.markup('<h2 class="%s">%s</h2>', block.kind, block.title) .. list
end

---@param profile bs.Profile
---@param whole bs.Profile  which it was filtered from
---@return boolean  each of its threads has all its time
local function has_whole_threads(profile, whole)
  local totals = {}
  for _, thread in ipairs(whole:group "tid") do
    totals[keys.identity(thread.key, thread.host)] = thread.total
  end
  return not lists.filter(profile:group "tid", function(thread)
    return thread.total < totals[keys.identity(thread.key, thread.host)] * (1 - 1e-9)
  end)[1]
end

local SECTION = [[
<section class="panel%s" id="why" aria-label="Diagnosis">
<button class="action" id="to-graph">To the flame graph ↓</button>
%s</section>]]

---@param inside string  markup
---@param is_deadlocked? boolean
---@return bs.PageSection
local function section_of(inside, is_deadlocked)
  return {
    place = "top",
    markup = SECTION:format(is_deadlocked and " deadlocked" or "", inside),
    scripts = { "sections/to_graph.js" },
    styles = { pieces.STYLE },
  }
end

---@param page bs.Page
---@return bs.PageSection?
function why_section.section(page)
  local profile = page.value --[[@as bs.Profile]]
  local has_waits = lists.filter(page.labels, function(labels)
    return labels.tid and labels.state and labels.state ~= "running"
  end)[1]
  if difference.is(page.value) or profile.unit ~= model.NANOSECONDS or not has_waits then
    return nil
  elseif profile.unfiltered and not has_whole_threads(profile, profile.unfiltered) then
    return section_of(
      pieces.note "No diagnosis: that needs all of a thread's time, and the filters left some out."
    )
  end
  local diagnosis, evidence = why.diagnose(profile, { holders = { profile.unfiltered } })
  local draft, shown = draft_of(page, evidence), {}
  for number, block in ipairs(diagnosis_text.blocks(diagnosis)) do
    shown[number] =
      block_markup(draft, block, block.kind == "deadlock" and "deadlock" .. number or block.kind)
  end
  return shown[1] and section_of(table.concat(shown, "\n"), diagnosis.deadlocks[1] ~= nil)
end

return why_section
