-- Matches the probe points of two stat files whose binaries were in different places.

local point_matching = {}

-- Each drops more of a point's paths than the one before: first the folders, and then the file's name too.
local PATH_PATTERNS = { "%f[%l](u%l+:)[^:]*/", "%f[%l](u%l+:)/[^:]*" }

---@param rows bs.StatRow[]
---@return table<string, boolean>
local function points_in(rows)
  local points = {}
  for _, row in ipairs(rows) do
    if row.point then
      points[row.point] = true
    end
  end
  return points
end

---@param points table<string, boolean>
---@param others table<string, boolean>
---@param pattern string
---@return table<string, string|false>  the points that `others` lacks, by their shortened names; false if two share one
local function unmatched(points, others, pattern)
  local found = {}
  for point in pairs(points) do
    if not others[point] then
      local short = point:gsub(pattern, "%1")
      found[short] = found[short] == nil and point
    end
  end
  return found
end

---Gives a point that only `before` has the name that it has in `after`, where that is beyond doubt.
---@param before bs.StatRow[]
---@param after bs.StatRow[]
function point_matching.rename(before, after)
  local new_points = points_in(after)
  for _, pattern in ipairs(PATH_PATTERNS) do
    local old_points, new_names = points_in(before), {}
    local candidates = unmatched(new_points, old_points, pattern)
    for short, point in pairs(unmatched(old_points, new_points, pattern)) do
      if point then
        new_names[point] = candidates[short]
      end
    end
    for _, row in ipairs(before) do
      row.point = new_names[row.point] or row.point
    end
  end
end

return point_matching
