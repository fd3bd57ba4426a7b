-- bs.stat.tally: a running sum of counts, which may still be empty.

local bs = require "bpfscript"

local tally = {}

---@class bs.Tally
---@field count integer  of the results added
---@field package results bs.Counts[]  the sum so far, then those that have yet to be added to it
---@field package waiting integer  the rows of the latter
local Tally = {}
Tally.__index = Tally

local MOST_RESULTS = 100

function Tally:__tostring()
  return "tally of " .. bs.text.plural(self.count, "result")
end

---@param result bs.Counts
function Tally:add(result)
  bs.check.self(self, Tally, "tally")
  if not bs.check.type(result, "table", "tally:add").as_one then
    bs.errors.misuse "tally:add: expected counts"
  end
  table.insert(self.results, result:as_one())
  self.count = self.count + 1
  self.waiting = self.waiting + #result.rows
  -- Adding copies the sum, which can have a row for every thread that ever ran. So small results wait.
  if self.waiting >= #self.results[1].rows or #self.results == MOST_RESULTS then
    self:sum()
  end
end

---@return bs.Counts
function Tally:sum()
  bs.check.self(self, Tally, "tally")
  if self.count == 0 then
    bs.errors.misuse "the tally is empty"
  elseif self.results[2] then
    self.results = { self.results[1]:merge(unpack(self.results, 2)) }
  end
  self.waiting = 0
  return self.results[1]
end

---@return bs.Counts  with `repeats` and `variance`, if it is of more than one
function Tally:mean()
  bs.check.self(self, Tally, "tally")
  return self:sum():mean()
end

---@return bs.Tally
function tally.new()
  return setmetatable({ count = 0, results = {}, waiting = 0 }, Tally)
end

return tally
