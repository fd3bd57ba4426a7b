-- Which subjects a sample's stack is charged to.

local blind_spots = require "bpfscript.measure.sampling.blind_spots"
local lists = require "bpfscript.util.lists"
local sums = require "bpfscript.util.sums"

local sample_charges = {}

local CALLS_CALLBACKS = lists.set { "bpf_timer_cb", "bpf_wq_work" }

---@param programs bs.SampledPrograms
---@param subject bs.Subject
---@return bs.SampledProgram?  if the subject is a program that has run
function sample_charges.program_that_ran(programs, subject)
  if subject.runs > 0 and not subject.parent then
    return programs.by_id[subject.program.id]
  end
end

---The subjects that a frame's cost goes to.
---@class bs.SubjectIndex
---@field chains table<integer, bs.Subject[]>  by program id, the subjects that have run and can reach it
---@field holders table<integer, bs.Subject[]>  by the id of an freplace program
---@field callbacks table<string|integer, bs.Subject>  by program id and function, and one by the id alone

---As in the statistics, a tail-call chain's cost is its first program's, and an freplace program's is its
---holder's too.
---@param programs bs.SampledPrograms
---@param subjects table<bs.Subject, any>
---@return bs.SubjectIndex
function sample_charges.index(programs, subjects)
  local found = { chains = {}, holders = {}, callbacks = {} }
  for subject in pairs(subjects) do
    local sampled = sample_charges.program_that_ran(programs, subject)
    if sampled then
      for id in pairs(sampled.chain) do
        found.chains[id] = lists.extend(found.chains[id] or {}, { subject })
      end
      for _, id in ipairs(subject.program.extensions) do
        found.holders[id] = lists.extend(found.holders[id] or {}, { subject })
      end
    elseif subject.parent then
      found.callbacks[subject.program.id .. " " .. subject.func] = subject
      found.callbacks[subject.program.id] = subject
    end
  end
  return found
end

---@param stack bs.Frame[]
---@param index bs.SubjectIndex
---@param record bs.Losses  takes a note where the stack leaves doubt
---@return table<bs.Subject, boolean>
function sample_charges.of_stack(stack, index, record)
  local charged, in_callback = {}, nil
  for depth, frame in ipairs(stack) do
    local id = frame.program_id
    local callback = id and index.callbacks[id .. " " .. frame.name]
    local subjects = index.chains[id] or {}
    -- A sample in a function's prologue hides its caller, which may be the callback.
    if not callback and depth > 1 and CALLS_CALLBACKS[stack[depth - 1].name] then
      callback = index.callbacks[id]
    end
    if callback then
      charged[callback] = true
      in_callback = id
    elseif id ~= in_callback then
      sums.add(charged, lists.set(subjects))
      sums.add(charged, lists.set(index.holders[id] or {}))
    end
    if subjects[2] then
      record:note(blind_spots.SHARED_CALLEE:format(frame.program, "several programs"))
    end
  end
  return charged
end

return sample_charges
