-- bs.cpus, bs.threads and bs.cgroups: lists of what a session can measure.

local cgroups = require "bpfscript.system.cgroups"
local check = require "bpfscript.util.check"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local namespaces = require "bpfscript.system.namespaces"
local tasks = require "bpfscript.system.tasks"
local text = require "bpfscript.util.text"

local listings = {}

---@param headings string[]
---@param fields string[]  one for each heading
---@return metatable  for a list that prints as a table
local function printed_as(headings, fields)
  local function cells(item)
    return lists.map(fields, function(field)
      return item[field]
    end)
  end
  return {
    __tostring = function(list)
      return text.table(headings, lists.map(list, cells))
    end,
  }
end

local CpuList = { __tostring = cpus.format }
local ThreadList = printed_as({ ">PID", ">TID", "COMM" }, { "pid", "tid", "comm" })
local CgroupList = printed_as({ ">ID", "NAME" }, { "id", "name" })

---@param pid integer
---@param name string  of the argument
local function check_pid(pid, name)
  check.task_id(pid, name)
  namespaces.check_proc()
end

---@param list? string|integer|integer[]
---@return integer[]
function listings.cpus(list)
  check.type(list, "string|integer|table|nil", "bs.cpus")
  return setmetatable(cpus.select(list or "all"), CpuList)
end

---@param pid integer
---@return bs.Thread[]
function listings.threads(pid)
  check_pid(pid, "bs.threads")
  local thread = tasks.thread(pid)
  return setmetatable(thread and tasks.threads(thread.pid) or {}, ThreadList)
end

---@param list string  as --for-each-cgroup takes it
---@return string[] items
---@return boolean are_patterns
local function split(list)
  local items = {}
  -- The comma of a repetition, as in a{1,3}, does not end a pattern.
  for item in list:gsub("({%d*),(%d*})", "%1\0%2"):gmatch "[^,]+" do
    if item:find "%S" then
      items[#items + 1] = item:gsub("%z", ","):match "^%s*(.*%S)"
    end
  end
  return items, list:find "[{}%[%]()|*+?^$]" ~= nil
end

---@param patterns string[]
---@param hierarchy bs.Hierarchy
---@param required boolean?
---@return string[] names
local function names_matching(patterns, hierarchy, required)
  local all, names = cgroups.names(hierarchy), {}
  for _, pattern in ipairs(patterns) do
    local matched = require("bpfscript.core.targets").matching(pattern, all)
    if required and not matched[1] then
      errors.raise("not_found", ("no cgroup matches '%s'"):format(pattern))
    end
    lists.extend(names, matched)
  end
  return names
end

---@param selector string|string[]|{ pid: integer }|nil
---@param hierarchy bs.Hierarchy
---@param required boolean?
---@return string[] names
---@return boolean must_exist  one that was only listed may be gone a moment later
local function selected_names(selector, hierarchy, required)
  if selector == nil then
    return cgroups.names(hierarchy), false
  elseif type(selector) == "string" then
    local items, are_patterns = split(selector)
    if are_patterns then
      return names_matching(items, hierarchy, required), false
    end
    return items, required == true
  elseif selector[1] ~= nil or next(selector) == nil then
    return selector, required == true
  end
  local pid = check.options(selector, { pid = "integer" }, "bs.cgroups").pid
  check_pid(pid, "bs.cgroups: pid")
  local name = cgroups.of(pid, hierarchy)
  if required and not name then
    errors.raise("not_found", ("no process with id %d"):format(pid))
  end
  return { name }, required == true
end

---@param selector? string|string[]|{ pid: integer }
---@param options? { required: boolean }
---@return bs.Cgroup[]
function listings.cgroups(selector, options)
  check.type(selector, "string|table|nil", "bs.cgroups")
  options = check.options(options, { required = "boolean" }, "bs.cgroups")
  local hierarchy, found = cgroups.hierarchy(), {}
  local names, must_exist = selected_names(selector, hierarchy, options.required)
  for _, name in ipairs(lists.unique(names)) do
    local cgroup, failure = errors.try(cgroups.find, check.type(name, "string", "bs.cgroups"), hierarchy)
    if cgroup then
      table.insert(found, cgroup)
    elseif must_exist or not errors.is(failure, "not_found") then
      error(failure)
    end
  end
  return setmetatable(found, CgroupList)
end

return listings
