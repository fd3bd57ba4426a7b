-- Usage: luajit tests/runner/plan.lua FOLDER [SUITE | PLACE... SPEC...]
-- Divides a run into jobs, the longest first. Writes FOLDER/N.job: the place, then busted's arguments, one a line.
-- Prints "N PLACE together" for each, or "N PLACE alone" if nothing may run beside it.
local lfs = require "lfs"
local places = require "tests.runner.places"
local times = require("tests.runner.times").load()

-- A guest takes some seconds to warm up, so it gets several files at a time.
local GUEST_JOB_SECONDS = 60
local UNTIMED_FILE_SECONDS = 15
-- A long spec that starts last keeps the run going with idle CPUs.
local UNTIMED_LONG_SECONDS = 120

local folder = table.remove(arg, 1)
local jobs = {}

local function set_of(list)
  local set = {}
  for _, item in ipairs(list) do
    set[item] = true
  end
  return set
end

local function spec_files(paths)
  local files = {}
  for _, path in ipairs(paths) do
    if assert(lfs.attributes(path, "mode")) == "directory" then
      for name in lfs.dir(path) do
        if name:find "_spec%.lua$" then
          files[#files + 1] = path .. "/" .. name
        end
      end
    else
      files[#files + 1] = path
    end
  end
  table.sort(files)
  return files
end

local function without(files, unwanted)
  local is_unwanted, rest = set_of(unwanted), {}
  for _, file in ipairs(files) do
    if not is_unwanted[file] then
      rest[#rest + 1] = file
    end
  end
  return rest
end

local function files_of(place)
  return without(spec_files(place.specs), place.but or {})
end

local function first_files_of(place)
  return place.first and spec_files(place.first) or files_of(place)
end

local function has_tag(text, tag)
  return text:find("#" .. tag .. "%f[%W]") ~= nil
end

local function files_with_tag(files, tag)
  local tagged = {}
  for _, path in ipairs(files) do
    local file = assert(io.open(path))
    if has_tag(file:read "*a", tag) then
      tagged[#tagged + 1] = path
    end
    file:close()
  end
  return tagged
end

-- A selection takes the specs that have the tag `only`, if there is one, and none of the tags `without`.
local function is_selected(name, selection)
  for _, tag in ipairs(selection.without) do
    if has_tag(name, tag) then
      return false
    end
  end
  return not selection.only or has_tag(name, selection.only)
end

local function expected_seconds(place, file, selection)
  local specs = (times[place.name] or {})[file]
  local sum = 0
  for name, seconds in pairs(specs or {}) do
    sum = sum + (is_selected(name, selection) and seconds or 0)
  end
  if sum == 0 and selection.only == "long" then
    return UNTIMED_LONG_SECONDS
  end
  return specs and sum or UNTIMED_FILE_SECONDS
end

local function new_job(place, selection)
  local job = { place.name, seconds = 0, is_alone = selection.only == "alone", order = #jobs }
  if selection.only then
    job[#job + 1] = "--tags=" .. selection.only
  end
  for _, tag in ipairs(selection.without) do
    job[#job + 1] = "--exclude-tags=" .. tag
  end
  jobs[#jobs + 1] = job
  return job
end

local function add_jobs(place, files, selection)
  local job
  for _, file in ipairs(selection.only and files_with_tag(files, selection.only) or files) do
    local seconds = expected_seconds(place, file, selection)
    if not (job and place.guest and job.seconds + seconds <= GUEST_JOB_SECONDS) then
      job = new_job(place, selection)
    end
    job[#job + 1] = file
    job.seconds = job.seconds + seconds
  end
end

-- Adds the files' specs, less those with the given tags. In a guest, every spec is alone anyway.
local function add_files(place, files, ...)
  if place.guest then
    add_jobs(place, files, { without = { ... } })
  else
    add_jobs(place, files, { without = { "alone", ... } })
    add_jobs(place, files, { only = "alone", without = { ... } })
  end
end

local function left_out_in(place)
  if place.guest then
    return "portable"
  end
end

local suites = {}

function suites.check()
  add_files(places[1], spec_files { "tests/unit", "tests/kernel" }, "long")
end

function suites.test()
  for _, place in ipairs(places) do
    add_files(place, first_files_of(place), "long", left_out_in(place))
  end
end

function suites.rest()
  for _, place in ipairs(places) do
    local first = first_files_of(place)
    add_jobs(place, first, { only = "long", without = { left_out_in(place) } })
    add_files(place, without(files_of(place), first), left_out_in(place))
  end
end

local function add_named(words)
  local by_name, chosen, specs = {}, {}, {}
  for _, place in ipairs(places) do
    by_name[place.name] = place
  end
  for _, word in ipairs(words) do
    if by_name[word] then
      chosen[#chosen + 1] = by_name[word]
    elseif lfs.attributes(word) then
      specs[#specs + 1] = word
    else
      io.stderr:write(("run: '%s' is neither a place nor a spec; see --help\n"):format(word))
      os.exit(2)
    end
  end
  for _, place in ipairs(chosen[1] and chosen or { by_name.machine }) do
    if specs[1] then
      add_files(place, spec_files(specs))
    else
      add_files(place, files_of(place), left_out_in(place))
    end
  end
end

if #arg == 1 and suites[arg[1]] then
  suites[arg[1]]()
else
  add_named(arg)
end

table.sort(jobs, function(a, b)
  if a.seconds ~= b.seconds then
    return a.seconds > b.seconds
  end
  return a.order < b.order
end)
for number, job in ipairs(jobs) do
  local file = assert(io.open(("%s/%d.job"):format(folder, number), "w"))
  assert(file:write(table.concat(job, "\n"), "\n"))
  assert(file:close())
  print(("%d %s %s"):format(number, job[1], job.is_alone and "alone" or "together"))
end
