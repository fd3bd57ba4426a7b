-- Finds the programs that only probes keep loaded, by the kernel's count of references.

local core = require "bpfscript.core.programs"
local lists = require "bpfscript.util.lists"
local wait = require "bpfscript.system.wait"

local abandoned = {}

-- Finding the probes of other sessions takes a look at every link.
local LINKS_SECONDS = 10
local EXIT_PROBES = lists.set { "bpfscript_exit", "bpfscript_payer_exit" }

---@class bs.Abandoned
---@field package prober core.Prober
---@field package empty_id integer  a program that one probe and one descriptor hold
---@field package links_due number
local Abandoned = {}
Abandoned.__index = Abandoned

---@param wanted table<integer, any>  by program
---@return table<integer, integer>  how many probes each has, of all sessions
local function count_probes(wanted)
  local counts = {}
  for _, link in ipairs(core.attachments "links") do
    local probe = wanted[link.other] and link.hook == "trace_fexit" and core.describe({ link.program })[1]
    if probe and EXIT_PROBES[probe.name] then
      counts[link.other] = (counts[link.other] or 0) + 1
    end
  end
  return counts
end

---@param idle bs.Subject[]
---@param attached bs.Subject[]  all that have a probe of this session now
---@return bs.Subject[]
function Abandoned:among(idle, attached)
  local references = self.prober:references()
  local probes = {}
  for _, subject in ipairs(attached) do
    probes[subject.program.id] = (probes[subject.program.id] or 0) + 1
  end
  -- Counting takes a reference itself.
  local for_each_probe = references[self.empty_id] - 2
  local function owners(id)
    return (references[id] or 0) - 1 - probes[id] * for_each_probe
  end
  -- What seem to be a program's owners may be the probes of other sessions.
  local to_check = {}
  for _, subject in ipairs(idle) do
    local id = subject.program.id
    if owners(id) > 0 and owners(id) % for_each_probe == 0 then
      to_check[id] = true
    end
  end
  if next(to_check) and wait.now() >= self.links_due then
    self.links_due = wait.now() + LINKS_SECONDS
    for id, count in pairs(count_probes(to_check)) do
      probes[id] = count
    end
    references = self.prober:references()
  end
  return lists.filter(idle, function(subject)
    return owners(subject.program.id) <= 0
  end)
end

---@param prober core.Prober
---@param empty_id integer
---@return bs.Abandoned
function abandoned.new(prober, empty_id)
  return setmetatable({ prober = prober, empty_id = empty_id, links_due = 0 }, Abandoned)
end

return abandoned
