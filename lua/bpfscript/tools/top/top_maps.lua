-- The maps of top's rows: which is fullest, and how they are shown.

local bs = require "bpfscript"

local top_maps = {}

-- From this share on, a map is named under the table.
local NEARLY_FULL = 0.9
-- A count is shown with its age from this many seconds on.
local OLD_SECONDS = 5

---@class bs.TopMaps
---@field maps bs.MapUsage[]  that its programs use, fullest first
---@field full? number  the share of the first of those
---@field map_memory? number  the bytes of them all

---An LRU map is full in normal use, and must not hide one that refuses entries.
---@param one bs.MapUsage
---@param other bs.MapUsage
---@return boolean
local function comes_first(one, other)
  if (one.share == nil) ~= (other.share == nil) then
    return one.share ~= nil
  elseif one.evicts ~= other.evicts then
    return not one.evicts
  elseif one.share ~= other.share then
    return one.share > other.share
  end
  return one.id < other.id
end

---@param history bs.CostHistory
---@return integer[]  of the maps of all its programs
function top_maps.ids(history)
  local ids = {}
  for _, entry in pairs(history.programs) do
    bs.lists.extend(ids, entry.program.maps)
  end
  return ids
end

---@param row bs.TopRow
---@param entries bs.ProgramCosts[]
---@param usages table<integer, bs.MapUsage>
function top_maps.add_to(row, entries, usages)
  ---@type bs.MapUsage[]
  local maps = {}
  for _, entry in ipairs(entries) do
    for _, id in ipairs(entry.program.maps) do
      maps[#maps + 1] = usages[id]
    end
  end
  if entries[2] then
    maps = bs.lists.unique(maps)
  end
  for _, usage in ipairs(maps) do
    if usage.memory then
      row.map_memory = (row.map_memory or 0) + usage.memory
    end
  end
  if maps[2] then
    table.sort(maps, comes_first)
  end
  row.maps, row.full = maps, maps[1] and maps[1].share
end

---@param usage bs.MapUsage?
---@return string
function top_maps.fullness(usage)
  if not (usage and usage.share) then
    return usage and usage.reason and "?" or "-"
  end
  local age = usage.age >= OLD_SECONDS and (" %.0fs ago"):format(usage.age) or ""
  return bs.text.fullness(usage.share) .. (usage.evicts and " evicts" or "") .. age
end

---@param bytes number?
---@return string
function top_maps.memory(bytes)
  return bytes and bs.text.bytes(bytes) or "-"
end

---@param rows bs.TopRow[]
---@return string?  names the maps that refuse entries, or soon will
function top_maps.nearly_full(rows)
  local words, seen = {}, {}
  for _, row in ipairs(rows) do
    for _, usage in ipairs(row.maps) do
      if (usage.share or 0) >= NEARLY_FULL and not usage.evicts and not seen[usage.id] then
        seen[usage.id] = true
        local name = bs.text.printable(usage.name ~= "" and usage.name or tostring(usage.id))
        local entries, limit = bs.text.number(usage.entries), bs.text.number(usage.max_entries)
        table.insert(words, ("%s (%s of %s)"):format(name, entries, limit))
      end
    end
  end
  return words[1] and "maps near their limit: " .. bs.lists.some_of(words)
end

---@param maps bs.MapUsage[]
---@return string
function top_maps.table(maps)
  local rows = bs.lists.map(maps, function(usage)
    return {
      usage.id,
      usage.name ~= "" and usage.name or "-",
      usage.type,
      usage.entries and bs.text.number(usage.entries) or "-",
      bs.text.number(usage.max_entries),
      top_maps.fullness(usage),
      (usage.memory_estimate and "~" or "") .. top_maps.memory(usage.memory),
    }
  end)
  return bs.text.table({ ">ID", "NAME", "TYPE", ">ENTRIES", ">LIMIT", ">FULL", ">MEMORY" }, rows)
end

---@param maps bs.MapUsage[]
---@return table[]?
function top_maps.json(maps)
  return maps[1]
    and bs.lists.map(maps, function(usage)
      return {
        id = usage.id,
        name = usage.name,
        type = usage.type,
        entries = usage.entries,
        ["max-entries"] = usage.max_entries,
        share = usage.share,
        evicts = usage.evicts,
        age = bs.json.fixed(usage.age, 3),
        memory = usage.memory,
        ["memory-estimate"] = usage.memory_estimate,
      }
    end)
end

return top_maps
