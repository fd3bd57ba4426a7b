-- Finds the names that are close to a misspelled one, for "did you mean".

local suggest = {}

local MOST = 3
local LONGEST = 128

---The edits from one to the other; swapping two neighbours is one.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local older, previous = {}, {}
  for j = 0, #b do
    previous[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local cost = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(previous[j] + 1, row[j - 1] + 1, previous[j - 1] + cost)
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], older[j - 2] + 1)
      end
    end
    older, previous = previous, row
  end
  return previous[#b]
end

---@param word string
---@param names string[]
---@return string[] near  the nearest first
function suggest.near(word, names)
  local wanted = word:lower():sub(1, LONGEST)
  local reach = math.max(1, math.min(3, math.floor(#wanted / 3)))
  local near, scores = {}, {}
  for _, name in ipairs(names) do
    local score = math.abs(#name - #wanted) <= reach and distance(wanted, name:lower()) or math.huge
    local contains = #wanted >= 3 and name:lower():find(wanted, 1, true)
    if not scores[name] and (score <= reach or contains) then
      scores[name] = math.min(score, reach + 1)
      near[#near + 1] = name
    end
  end
  table.sort(near, function(a, b)
    return scores[a] < scores[b] or (scores[a] == scores[b] and a < b)
  end)
  return { unpack(near, 1, math.min(#near, MOST)) }
end

---@param word string
---@param names string[]
---@return string? hint
function suggest.hint(word, names)
  local near = suggest.near(word, names)
  return near[1] and ("did you mean %s?"):format(table.concat(near, " or "))
end

return suggest
