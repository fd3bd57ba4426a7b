-- Resolves probe points, such as "uprobe:./shop:checkout", to the sites that programs are attached to.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local spelling = require "bpfscript.events.points.spelling"

local points = {}

local DEFAULT_MAX_POINTS = 100

local CALLS = lists.set { "uprobe", "syscall", "kernel" }

local FINDERS = {
  uprobe = "bpfscript.events.points.uprobes",
  usdt = "bpfscript.events.points.usdt",
  tracepoint = "bpfscript.events.points.tracepoint_points",
  syscall = "bpfscript.events.points.syscall_points",
  kernel = "bpfscript.events.points.kernel_points",
}

---Where a site keeps a value. A narrower value than its place lies in the low bytes, and the rest is noise.
---@class bs.Argument
---@field from "register"|"memory"|"constant"|"field"|"inline_text"|"dynamic_text"|"parameter"|"result"
---@field size 1|2|4|8
---@field signed boolean
---@field is_address? boolean
---@field is_string? boolean  it is the address of a text that the caller has filled in
---@field untyped? boolean  its type is not known, so it may be narrower than `size`
---@field offset? integer  of a register in struct pt_regs, or of a field in a tracepoint's record
---@field index? integer  memory: the offset in pt_regs of a register that is multiplied by `scale`
---@field scale? integer
---@field displacement? integer  memory
---@field value? bs.Integer  constant
---@field length? integer  inline_text
---@field relative? boolean  dynamic_text: a __rel_loc field
---@field position? integer  parameter: from 0

---@class bs.Site
---@field hook "uprobe"|"uretprobe"|"tracepoint"|"syscall_enter"|"syscall_exit"|"kernel_entry"|"kernel_exit"
---@field arguments table<string, bs.Argument>
---@field path? string
---@field offset? integer  in the file
---@field semaphore? integer  its offset in the file
---@field is_library? boolean
---@field instruction? "emulated"|"nop"|"stepped"  what the kernel does with the one under a uprobe
---@field id? integer  of a tracepoint
---@field number? integer  of a system call
---@field func? string  a kernel function
---@field btf_id? integer  absent where fentry cannot take the function
---@field argument_count? integer
---@field stack_offset? integer  added to the stack pointer here, it gives that at the function's entry
---@field goroutine? boolean  calls are paired by goroutine, whose stack may move
---@field lacks_names? boolean  nothing says which parameters the system call has
---@field is_about_others? boolean  a tracepoint that concerns other threads than the one on the CPU
---@field is_eager? boolean  as in bpf/points.h; a trace sets it, and the next
---@field renews_stack? boolean
---@field repeats? boolean  the function loops back to this site, so a second hit is the same call

---@class bs.ResolvedPoint
---@field name string
---@field kind "uprobe"|"usdt"|"tracepoint"|"syscall"|"kernel"|"span"
---@field begins bs.Site[]
---@field ends bs.Site[]
---@field notes? string[]
---@field why_unfinished? string  why some calls may show no end; without `ends`, why none does

---@class bs.ResolveOptions
---@field pids? integer[]  the targets, in whose files and mount namespaces paths are looked up
---@field command? string[]  a target that has not started yet
---@field max_points? number
---@field entries_only? boolean  ends are not searched for
---@field untyped? boolean  no expression reads an argument, so DWARF need not be loaded
---@field unpaired? boolean  for a user's own programs: see unpaired_sites.lua
---@field offset? integer  with `unpaired`: the site is this many bytes into the function
---@field return_probes? boolean  with `unpaired`: the user vouches that they are safe
---@field for_listing? boolean  no code is decoded, so the sites must not be attached to

---What the finders share during one call of `resolve`.
---@class bs.PointSearch
---@field options bs.ResolveOptions
---@field kept table<string, { close: fun(self: any) }>  what they have opened, by keys of their own

---A match, whose sites are worked out only once the number of matches is known to be within the limit.
---@class bs.PointMatch
---@field name string
---@field build fun(wants_ends: boolean): bs.ResolvedPoint  without `name` and `kind`
---@field kind? string
---@field is_optional? boolean  a glob matched it, so it is left out if it cannot be probed

---@param point bs.ResolvedPoint
---@param other bs.ResolvedPoint
local function merge_notes(point, other)
  point.notes = other.notes and lists.unique(lists.extend(point.notes or {}, other.notes)) or point.notes
  point.why_unfinished = point.why_unfinished or other.why_unfinished
end

---Matches of one name, such as static functions of two source files, make one point.
---@param matches bs.PointMatch[]
---@param wants_ends boolean
---@return bs.ResolvedPoint[]
local function build_all(matches, wants_ends)
  local built, by_name, failures = {}, {}, {}
  for _, match in ipairs(matches) do
    local point, failure = errors.catch("unsupported", match.build, wants_ends)
    local first = by_name[match.name]
    if failure and not match.is_optional then
      error(failure)
    elseif failure then
      failures[#failures + 1] = failure
    elseif first then
      lists.extend(first.begins, point.begins)
      lists.extend(first.ends, point.ends)
      merge_notes(first, point)
    else
      point.name, point.kind = match.name, match.kind
      if wants_ends and CALLS[point.kind] and not point.ends[1] then
        point.why_unfinished = point.why_unfinished or "it never returns"
      end
      built[#built + 1], by_name[match.name] = point, point
    end
  end
  if not built[1] then
    error(failures[1])
  end
  for _, failure in ipairs(failures) do
    built[1].notes = lists.extend(built[1].notes or {}, { "left out: " .. failure.message })
  end
  return built
end

---@param written bs.WrittenPoint
---@param search bs.PointSearch
---@return bs.PointMatch[]
local function find(written, search)
  local matches = require(FINDERS[written.kind]).find(written, search)
  for _, match in ipairs(matches) do
    match.kind = written.kind
  end
  return matches
end

---@param sides { written: bs.WrittenPoint, matches: bs.PointMatch[] }[]
---@return bs.ResolvedPoint
local function build_span(sides)
  local span, names = { kind = "span", begins = {}, ends = {} }, {}
  for position, sites in ipairs { span.begins, span.ends } do
    local side = sides[position]
    local built = build_all(side.matches, false)
    for _, point in ipairs(built) do
      lists.extend(sites, point.begins)
      merge_notes(span, point)
    end
    names[position] = #built == 1 and built[1].name or side.written.text
  end
  span.name = table.concat(names, "..")
  span.why_unfinished = "a span has no end if its thread never reaches the second point"
  return span
end

---@param texts string[]
---@param search bs.PointSearch
---@return { written: bs.WrittenPoint, matches: bs.PointMatch[] }[][]  one or two sides for each text
local function find_within_limit(texts, search)
  local limit, names, count = search.options.max_points or DEFAULT_MAX_POINTS, {}, 0
  return lists.map(texts, function(text)
    return lists.map(spelling.parse(text), function(written)
      local matches = find(written, search)
      for _, match in ipairs(matches) do
        count, names[match.name] = count + (names[match.name] and 0 or 1), true
      end
      if count > limit then
        local message = ("'%s' makes %d probe points, and the limit is %d"):format(text, count, limit)
        errors.raise("limit", message, "narrow it, or raise the limit with --max-points")
      end
      return { written = written, matches = matches }
    end)
  end)
end

---@param texts string[]
---@param search bs.PointSearch
---@return bs.ResolvedPoint[]
local function resolve_all(texts, search)
  local resolved, seen = {}, {}
  for _, sides in ipairs(find_within_limit(texts, search)) do
    local wants_ends = not search.options.entries_only
    for _, point in ipairs(sides[2] and { build_span(sides) } or build_all(sides[1].matches, wants_ends)) do
      if not seen[point.name] then
        resolved[#resolved + 1], seen[point.name] = point, true
      end
    end
  end
  return resolved
end

---@param at string|string[]
---@param options? bs.ResolveOptions
---@return bs.ResolvedPoint[]  at least one
function points.resolve(at, options)
  local texts = lists.of(check.type(at, "string|table", "at"))
  for position = 1, math.max(#texts, 1) do
    check.type(texts[position], "string", "at")
  end
  local search = { options = options or {}, kept = {} }
  return errors.finally(function()
    return resolve_all(texts, search)
  end, function()
    for _, resource in pairs(search.kept) do
      resource:close()
    end
  end)
end

return points
