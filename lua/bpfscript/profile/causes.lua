-- Reads the text of causes, which docs/causes.md lists.

local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local tables = require "bpfscript.profile.tables"

local causes = {}

-- By default the kernel picks a client's port from here up.
local FIRST_EPHEMERAL_PORT = 32768
local ENDPOINTS = { "(%d+%.%d+%.%d+%.%d+):(%d+)", "(%[[%x:.]+%]):(%d+)" }

-- Patterns for what is numbered anew in each run, with their replacements.
local CHANGING = {
  { "(%l):%[%d+%]", "%1" },
  { "([^+%w])0x%x+", "%10x*" },
  { "/proc/%d+", "/proc/*" },
  { "kworker/[%w:]+", "kworker" },
  -- The id of a container.
  { ("%x"):rep(32) .. "%x*", "*" },
}

---@param sample bs.Sample  that has a cause
---@return string  the cause, with only the name of its holder
function causes.without_holder_id(sample)
  local cause, holder = assert(sample.cause), sample.holder
  if not (holder and (holder.tid or holder.pid)) then
    return cause
  end
  -- A file, which comes before the holder, or a cgroup, which comes after it, may end in the same number.
  local id = ("/%d"):format(holder.tid or holder.pid)
  local before, after = cause:match("^(.-)" .. id .. "( in /.*)$")
  if not before then
    before, after = cause:match("^(.*)" .. id .. "%f[^%w/](.*)$")
  end
  return before and before .. after or cause
end

---@param cause string  of a wait for a lock
---@return string  what it says before it names the holder
function causes.subject(cause)
  return cause:match "^(.*), held by " or cause:match "^(.*), woken by " or cause
end

---The holder of a lock keeps changing, and so do the ids of children and rivals.
---@param sample bs.Sample  that has a cause
---@return string  what is equal for the causes that differ only in those
function causes.without_holder(sample)
  local cause = causes.without_holder_id(sample)
  local subject = causes.subject(cause)
  return subject == cause and cause or subject .. ","
end

---@param cause string
---@return boolean  it names the client's end of a TCP connection
function causes.is_of_client(cause)
  local own, remote = cause:match "^%l+ tcp %S+:(%d+) %-> %S+:(%d+)"
  return own ~= nil and tonumber(own) >= FIRST_EPHEMERAL_PORT and tonumber(remote) < FIRST_EPHEMERAL_PORT
end

---@param cause string
---@param convert fun(address: string, port: string): string?
---@return string
local function replace_endpoints(cause, convert)
  for _, pattern in ipairs(ENDPOINTS) do
    cause = cause:gsub("%f[%w%[]" .. pattern, convert)
  end
  return cause
end

---@param profile bs.Profile
---@return string[]  each once
local function all_of(profile)
  return lists.unique(lists.map(tables.by_labels(profile), function(labels)
    return labels.cause
  end))
end

---@param profile bs.Profile
---@return boolean
function causes.are_in(profile)
  return all_of(profile)[1] ~= nil
end

---@param profile bs.Profile
---@return table<string, boolean>  the IP addresses and the ports in its causes
local function endpoints_in(profile)
  local found = {}
  local function add(address, port)
    found[address], found[port] = true, true
  end
  for _, cause in ipairs(all_of(profile)) do
    replace_endpoints(cause, add)
  end
  return found
end

---@param profile bs.Profile
---@param other bs.Profile
---@return bs.Profile  whose causes lack what differs between two runs of the same work
function causes.comparable(profile, other)
  if not causes.are_in(profile) then
    return profile
  end
  local shared = endpoints_in(other)
  local function shared_parts(address, port)
    local is_service = shared[port] and tonumber(port) < FIRST_EPHEMERAL_PORT
    return ("%s:%s"):format(shared[address] and address or "*", is_service and port or "*")
  end
  local stable = model.memo(function(cause)
    for _, rule in ipairs(CHANGING) do
      cause = cause:gsub(rule[1], rule[2])
    end
    return replace_endpoints(cause, shared_parts)
  end)
  return tables.relabelled(profile, function(copy)
    copy.cause = copy.cause and stable[causes.without_holder_id(copy)]
    copy.holder = nil
  end)
end

return causes
