-- Usage: luajit tests/runner/summary.lua FOLDER [SUITE]
-- Sums up the jobs in FOLDER/plan, keeps the specs' times, and exits 1 unless all is well.
local json = require "dkjson"
local times = require "tests.runner.times"

local GUEST_IS_GONE = 77 -- as in tests/setup/common.sh
local CONDA_IS_GONE = "needs conda-forge" -- as in tests/support/conda.lua
local SLOWEST_SHOWN = 5

local folder, suite = arg[1], arg[2]
local passed, failures, skips, ran = {}, {}, {}, {}
-- For each place, how many results it gave, or "gone".
local outcomes, places = {}, {}
-- The files that a missing guest would have run.
local excused = {}

local function title(result)
  return (result.file and result.file .. ": " or "") .. (result.name or "")
end

local function fail(place, what, why)
  failures[#failures + 1] = ("[%s] %s\n  %s"):format(place, what, (why:gsub("\n", "\n  ")))
end

local function lines_of(name)
  local lines, file = {}, io.open(folder .. "/" .. name)
  if file then
    for line in file:lines() do
      lines[#lines + 1] = line
    end
    file:close()
  end
  return lines
end

local function add_result(place, result)
  if result.status == "started" or result.status == "finished" then
    return
  end
  outcomes[place] = outcomes[place] + 1
  result.place = place
  if result.status == "skipped" then
    skips[#skips + 1] = result
    return
  end
  ran[title(result)] = true
  if result.status == "passed" then
    passed[#passed + 1] = result
  else
    fail(place, title(result), result.message)
  end
end

local function add_job(number, place)
  local status, lines = tonumber(lines_of(number .. ".status")[1]), lines_of(number .. ".json")
  if status == GUEST_IS_GONE and not lines[1] then
    outcomes[place] = outcomes[place] == 0 and "gone" or outcomes[place]
    for _, word in ipairs(lines_of(number .. ".job")) do
      excused[word] = true
    end
    return
  end
  outcomes[place] = tonumber(outcomes[place]) or 0
  local failures_before, last = #failures, nil
  for _, line in ipairs(lines) do
    -- A job that died may have written half a line.
    local result = json.decode(line)
    if result then
      add_result(place, result)
      last = result
    end
  end
  local job = table.concat(lines_of(number .. ".job"), " ", 2)
  if not last then
    fail(place, job, "the job died or timed out before any spec")
  elseif last.status ~= "finished" then
    fail(
      place,
      title(last),
      "the job died or timed out " .. (last.status == "started" and "in" or "after") .. " this"
    )
  elseif status ~= 0 and #failures == failures_before then
    fail(place, job, "the job ended with status " .. tostring(status))
  end
end

local function check_places()
  local gone, guests = 0, 0
  for _, place in ipairs(places) do
    if outcomes[place] == "gone" then
      gone = gone + 1
      skips[#skips + 1] = { place = place, name = "every spec", message = "its kernel cannot be fetched" }
    elseif outcomes[place] == 0 and not failures[1] then
      fail(place, "the run", "it ran no spec")
    end
    guests = guests + ((place == "machine" or place == "sanitizers") and 0 or 1)
  end
  if not places[1] then
    fail("anywhere", "the run", "it found no spec")
  elseif gone > 1 and gone == guests then
    fail(
      "guests",
      "the run",
      "no kernel at all could be fetched: are Debian's apt sources set up and in reach?"
    )
  end
end

-- `make test` has every place for its specs, and the rest has every place for the long ones.
local function must_run_somewhere(skip)
  if skip.message:find(CONDA_IS_GONE, 1, true) then
    return false
  end
  return suite == "test" or suite == "rest" and title(skip):find "#long"
end

-- `make check` and `make test` run all but the long specs of a file, so its other old names are gone.
local function times_that_stay(specs)
  local staying = {}
  for name, seconds in pairs(specs or {}) do
    if suite ~= "check" and suite ~= "test" or name:find "#long" then
      staying[name] = seconds
    end
  end
  return staying
end

local function keep_times()
  local kept, is_renewed = times.load(), {}
  for _, result in ipairs(passed) do
    kept[result.place] = kept[result.place] or {}
    local files = kept[result.place]
    if not is_renewed[files[result.file]] then
      files[result.file] = times_that_stay(files[result.file])
      is_renewed[files[result.file]] = true
    end
    files[result.file][result.name] = result.seconds
  end
  times.save(kept, folder:match "[^/]*$")
end

local function print_slowest()
  table.sort(passed, function(a, b)
    return a.seconds > b.seconds
  end)
  for index = 1, math.min(SLOWEST_SHOWN, #passed) do
    local result = passed[index]
    print(("SLOWEST %.1f s [%s] %s"):format(result.seconds, result.place, title(result)))
  end
end

for _, line in ipairs(lines_of "plan") do
  local number, place = line:match "^(%d+) (%S+)"
  if not outcomes[place] then
    outcomes[place], places[#places + 1] = 0, place
  end
  add_job(number, place)
end
check_places()
keep_times()

print()
for _, skip in ipairs(skips) do
  print(("SKIPPED [%s] %s\n  %s"):format(skip.place, title(skip), skip.message))
  if skip.file and must_run_somewhere(skip) and not excused[skip.file] and not ran[title(skip)] then
    fail("everywhere", title(skip), "no place ran this spec")
    ran[title(skip)] = true
  end
end
if suite == "check" or suite == "test" or suite == "rest" then
  print_slowest()
end
for _, failure in ipairs(failures) do
  print("FAILED " .. failure)
end
print(("%d passed, %d failed, %d skipped"):format(#passed, #failures, #skips))
os.exit(#failures == 0 and 0 or 1)
