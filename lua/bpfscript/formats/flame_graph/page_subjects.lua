-- What a section of a page is given: the samples, and a way to name the subjects that the graph can show.

local buffer = require "string.buffer"
local json = require "bpfscript.util.json"
local lists = require "bpfscript.util.lists"
local stacks = require "bpfscript.formats.flame_graph.stacks"
local text = require "bpfscript.util.text"

local page_subjects = {}

---Give one of `labels`, `samples` and `value`.
---@class bs.PageSubject
---@field key string  for the address
---@field label string
---@field labels? integer[]|fun(labels: core.LabelSums): any  the ids of some of the page's labels, or a test
---@field samples? integer[]  the ids of some of the page's samples
---@field value? bs.Profile|bs.Diff  another tree
---@field is_whole? boolean  shares are of the subject, and not of the page's total

---@class bs.Page
---@field value bs.Profile|bs.Diff
---@field samples core.SampleTable  that the graph draws
---@field divisors { before: number, after: number }
---@field labels core.LabelSums[]  of the samples
---@field subjects table[]  as recording.js takes them
---@field other_values (bs.Profile|bs.Diff)[]
---@field key_uses table<string, integer>
local Page = {}
Page.__index = Page

local LONGEST_KEY = 80

---@param ids integer[]
---@return table  a JSON string of the gaps between them, which the page parses only when it is shown
local function packed(ids)
  local gaps, previous = buffer.new(), 0
  for index, id in ipairs(ids) do
    gaps:putf(index > 1 and ",%d" or "%d", id - previous)
    previous = id
  end
  return json.literal('"' .. gaps:get() .. '"')
end

---@param subject bs.PageSubject
---@return string  the key that shows it, in a `data-show` attribute or in `showSubject`
function Page:subject(subject)
  local key = subject.key:gsub("[^%w_.:]+", "-"):sub(1, LONGEST_KEY)
  self.key_uses[key] = (self.key_uses[key] or 0) + 1
  if self.key_uses[key] > 1 then
    key = key .. "*" .. self.key_uses[key]
  end
  local ids = subject.labels
  if type(ids) == "function" then
    ids = lists.map(lists.filter(self.labels, ids), function(labels)
      return labels.id
    end)
  end
  table.insert(self.subjects, {
    key = key,
    label = text.printable(subject.label),
    isWhole = subject.is_whole,
    labels = ids and packed(ids),
    samples = subject.samples and packed(subject.samples),
    tree = subject.value and #lists.extend(self.other_values, { subject.value }),
  })
  return key
end

---@param value bs.Profile|bs.Diff
---@return bs.Page
function page_subjects.page(value)
  local page = { value = value, subjects = {}, other_values = {}, key_uses = {} }
  page.samples, page.divisors = stacks.samples(value)
  page.labels = page.samples:by_labels()
  return setmetatable(page, Page)
end

return page_subjects
