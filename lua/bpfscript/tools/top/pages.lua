-- What the live view shows: the programs, one's graphs, its maps, its hot lines, and the functions under a line.

local bs = require "bpfscript"
local charts = require "bpfscript.tools.top.charts"
local top_columns = require "bpfscript.tools.top.top_columns"
local top_maps = require "bpfscript.tools.top.top_maps"

local pages = {}

---@class bs.TopPage
---@field above string[]
---@field heading? string
---@field lines string[]  one for each item
---@field items any[]  what can be selected, each with a `key` that lasts from one drawing to the next
---@field keys string

local NARROWEST_COLUMN = 10
local ITSELF = "(the line itself)"

---@param table_text string
---@return string heading
---@return string[] lines
local function split(table_text)
  local lines = {}
  for line in (table_text .. "\n"):gmatch "(.-)\n" do
    lines[#lines + 1] = line
  end
  return table.remove(lines, 1), lines
end

---@class bs.FittedColumn
---@field column bs.TopColumn
---@field heading string
---@field cells string[]
---@field width integer

---Drops the spare columns and narrows the wordy ones until the table fits.
---@param fitted bs.FittedColumn[]
---@param width integer
---@return bs.FittedColumn[]
local function fit(fitted, width)
  local function excess()
    local used = -2
    for _, part in ipairs(fitted) do
      used = used + part.width + 2
    end
    return used - width
  end
  local function narrow(least)
    for _ = 1, excess() do
      local widest
      for _, part in ipairs(fitted) do
        if part.column.widest and part.width > (widest and widest.width or least) then
          widest = part
        end
      end
      if widest then
        widest.width = widest.width - 1
      end
    end
  end
  for spare, least in ipairs { 2 * NARROWEST_COLUMN, 2 * NARROWEST_COLUMN, NARROWEST_COLUMN, NARROWEST_COLUMN } do
    narrow(least)
    if excess() > 0 then
      fitted = bs.lists.filter(fitted, function(part)
        return part.column.spare ~= spare or part.heading:find "%*"
      end)
    end
  end
  return fitted
end

---@param shown bs.TopSnapshot
---@param arrangement bs.TopArrangement
---@param width integer
---@return bs.TopPage
function pages.programs(shown, arrangement, width)
  local fitted = bs.lists.map(top_columns.in_order(shown.by_owner), function(column)
    local heading = column.heading .. (column.sort == (arrangement.sort or "cpu") and "*" or "")
    local widest = #heading:match "^>?(.*)"
    local cells = bs.lists.map(shown.rows, function(row)
      local cell = bs.text.printable(column.show(row))
      widest = math.max(widest, bs.text.width(cell))
      return cell
    end)
    return {
      column = column,
      heading = heading,
      cells = cells,
      width = math.min(widest, column.widest or widest),
    }
  end)
  local headings, rows, items = {}, {}, {}
  for index, row in ipairs(shown.rows) do
    rows[index] = {}
    items[index] = { key = row.key, row = row }
  end
  for position, part in ipairs(fit(fitted, width)) do
    headings[position] = part.heading
    for index, cell in ipairs(part.cells) do
      rows[index][position] = bs.text.cut(cell, part.width)
    end
  end
  local above = shown:summary()
  local heading, lines = split(bs.text.table(headings, rows))
  if rows[1] then
    above[3] = shown:legend() or ""
  else
    above[3] = shown.programs > 0 and "no program matches the filter" or "no BPF program is loaded"
  end
  local keys = "Enter lines  g graph  m maps  s/r sort  / filter  n/o group  p pause  q quit"
  return { above = above, heading = heading, lines = lines, items = items, keys = keys }
end

---@param row bs.TopRow
---@return string
local function title(row)
  local ids = row.ids[2] and bs.text.plural(#row.ids, "program") or "id " .. row.ids[1]
  return ("%s (%s, %s%s)"):format(row.name, ids, row.type, row.attach ~= "" and " on " .. row.attach or "")
end

---@param row bs.TopRow
---@return bs.TopPage
function pages.maps(row)
  local heading, lines = split(top_maps.table(row.maps))
  local items = bs.lists.map(row.maps, function(usage)
    return { key = usage.id }
  end)
  local above = { "maps of " .. title(row), not items[1] and "it uses none" or nil }
  return { above = above, heading = heading, lines = lines, items = items, keys = "Esc back  p pause  q quit" }
end

local GRAPHS = {
  { "cpu", "CPU%", top_columns.percent },
  { "runs_per_second", "runs per second", top_columns.rate },
  { "per_run", "time per run", bs.text.time },
}

---@param row bs.TopRow
---@param series bs.TopRates[]
---@param height integer
---@return bs.TopPage
function pages.graph(row, series, height)
  local above = { title(row) .. (row.owner ~= "" and ", held by " .. row.owner or "") }
  for _, graph in ipairs(GRAPHS) do
    local field, name, format = unpack(graph)
    local values, sum, count = {}, 0, 0
    for index, rates in ipairs(series) do
      values[index] = rates[field] or 0
      if rates[field] then
        sum = sum + rates[field]
        count = count + 1
      end
    end
    above[#above + 1] = ("%s: now %s, mean %s, max %s"):format(
      name,
      series[#series][field] and format(values[#values]) or "-",
      count > 0 and format(sum / count) or "-",
      count > 0 and format(math.max(unpack(values))) or "-"
    )
    bs.lists.extend(above, charts.bars(values, math.max(1, math.floor((height - 1) / #GRAPHS) - 1)))
  end
  return { above = above, lines = {}, items = {}, keys = "Enter lines  Esc back  p pause  q quit" }
end

---@param above string[]
---@param groups bs.Groups
---@param heading string
---@param keys string
---@return bs.TopPage
local function of_groups(above, groups, heading, keys)
  local rows = bs.lists.map(groups, function(group)
    local source = (group.source or ""):gsub("\t", " "):match "%S.*"
    return {
      bs.text.percent(group.share),
      bs.text.number(group.samples),
      tostring(group.key):match "[^/]*$",
      source,
    }
  end)
  local first, lines = split(bs.text.table({ ">SHARE", ">SAMPLES", heading, "" }, rows))
  return { above = above, heading = first, lines = lines, items = groups, keys = keys }
end

---@param row bs.TopRow
---@param profile bs.Profile
---@return bs.TopPage
function pages.lines(row, profile)
  local above = { "hot lines of " .. title(row), bs.text.plural(profile.count, "sample") .. " so far" }
  for _, note in ipairs(profile.notes) do
    above[#above + 1] = "note: " .. note
  end
  return of_groups(above, profile:group "line", "LINE", "Enter kernel functions  Esc back  p pause  q quit")
end

---@param stack bs.Frame[]
---@return integer? depth
local function innermost_bpf(stack)
  for depth = #stack, 1, -1 do
    if stack[depth].kind == "bpf" then
      return depth
    end
  end
end

---@param sample bs.Sample
---@return string  its key in `profile:group "line"`
local function line_of(sample)
  local frame = sample.stack[innermost_bpf(sample.stack) or #sample.stack] or {}
  if frame.file and frame.line then
    return ("%s:%d"):format(frame.file, frame.line)
  end
  return "[none]"
end

---@param sample bs.Sample
---@return string  the helper that the line called, and the function in it that was running
local function kernel_functions(sample)
  local stack = sample.stack
  local depth = innermost_bpf(stack)
  if not depth or depth == #stack then
    return ITSELF
  end
  local between = #stack > depth + 2 and " > ... > " or " > "
  return stack[depth + 1].name .. (#stack > depth + 1 and between .. stack[#stack].name or "")
end

---@param row bs.TopRow
---@param profile bs.Profile
---@param line bs.Group
---@return bs.TopPage
function pages.functions(row, profile, line)
  local under = profile:filter(function(sample)
    return line_of(sample) == line.key
  end)
  local above = {
    ("kernel functions under %s of %s"):format(tostring(line.key):match "[^/]*$", title(row)),
    (line.source or ""):gsub("\t", " "):match "%S.*" or "",
  }
  return of_groups(above, under:group(kernel_functions), "FUNCTION", "Esc back  p pause  q quit")
end

return pages
