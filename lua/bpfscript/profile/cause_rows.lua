-- Profile:causes: the largest causes of waits, each once whoever its holder was, and without idle threads.

local causes = require "bpfscript.profile.causes"
local fitted_table = require "bpfscript.profile.fitted_table"
local keys = require "bpfscript.profile.keys"
local label_groups = require "bpfscript.profile.label_groups"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local text = require "bpfscript.util.text"
local thread_names = require "bpfscript.profile.thread_names"

local cause_rows = {}

---@class bs.CauseRow: bs.Group
---@field key string  the cause with the holder that has most of the time
---@field others integer  how many further holders it had
---@field threads string  names those that waited

local FIELDS = { "total", "share", "samples", "estimated", "longest", "others", "threads" }

---@param name string
---@param others integer
---@return string
function cause_rows.and_others(name, others)
  return others > 0 and ("%s and %s"):format(name, text.plural(others, "other")) or name
end

---@param sums core.LabelSums[]
---@param count integer?
---@return bs.CauseRow[]  the largest first, without their shares
---@return integer omitted
function cause_rows.largest(sums, count)
  local members = model.memo(function()
    return {}
  end)
  local pools = label_groups.by_reader(model.each(lists.filter(sums, keys.reader "cause")), function(sum)
    local key = causes.without_holder(sum)
    table.insert(members[key], sum)
    return key
  end)
  local shown = rows.first(pools, count, label_groups.larger) --[=[@as bs.CauseRow[]]=]
  for _, pool in ipairs(shown) do
    local own = members[pool.key]
    local texts = label_groups.by_reader(model.each(own), keys.reader "cause")
    pool.key, pool.others = tostring(rows.first(texts, 1, label_groups.larger)[1].key), #texts - 1
    pool.threads = thread_names.of(own)
  end
  return shown, #pools - #shown
end

---@param shown bs.CauseRow[]
---@param unit string
---@param options bs.TextOptions
---@return string
local function render(shown, unit, options)
  local lines = lists.map(shown, function(row)
    return {
      rows.amount(row.total, unit, row.estimated),
      text.percent(row.share),
      rows.count(row, unit),
      row.longest and text.time(row.longest) or "",
      row.threads,
      cause_rows.and_others(row.key, row.others),
    }
  end)
  return fitted_table.of(
    { rows.heading(unit), ">SHARE", ">COUNT", ">LONGEST", "THREAD", "CAUSE" },
    lines,
    options
  )
end

---@param profile bs.Profile  whose total the shares are of
---@param sums core.LabelSums[]  some of its time
---@param count integer?
---@return bs.Groups
function cause_rows.of(profile, sums, count)
  local unit, list, omitted = profile.unit, cause_rows.largest(sums, count)
  for _, row in ipairs(list) do
    row.share = model.share(row.total, profile.total)
  end
  return rows.new(list, {
    by = "cause",
    fields = FIELDS,
    omitted = omitted,
    empty = "no causes",
    render = function(shown, options)
      return render(shown, unit, options)
    end,
  })
end

return cause_rows
