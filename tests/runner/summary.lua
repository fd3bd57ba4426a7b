-- Usage: luajit tests/runner/summary.lua [--everywhere] FOLDER PLACE...
-- Sums up FOLDER/PLACE.json, as recorder.lua wrote them, and exits 1 unless all is well. With --everywhere
-- these are all the places there are, so a spec that none of them ran is a failure.
local json = require "dkjson"

local GUEST_IS_GONE = "77" -- as in tests/setup/common.sh

local everywhere = arg[1] == "--everywhere" and table.remove(arg, 1)
local folder = table.remove(arg, 1)
local passed, failures, skips, ran = 0, {}, {}, {}

local function title(result)
  return (result.file and result.file .. ": " or "") .. result.name
end

local function fail(place, what, why)
  failures[#failures + 1] = ("[%s] %s\n  %s"):format(place, what, (why:gsub("\n", "\n  ")))
end

local function read_results(place)
  local results = {}
  local file = io.open(("%s/%s.json"):format(folder, place))
  if file then
    for line in file:lines() do
      results[#results + 1] = json.decode(line)
    end
    file:close()
  end
  return results
end

local function add_place(place)
  local results, count = read_results(place), 0
  for _, result in ipairs(results) do
    if result.status == "skipped" then
      skips[#skips + 1] = { place = place, title = title(result), reason = result.message }
    elseif result.status == "passed" then
      passed, ran[title(result)] = passed + 1, true
    elseif result.status == "failed" then
      fail(place, title(result), result.message)
      ran[title(result)] = true
    end
    count = count + ((result.status == "started" or result.status == "finished") and 0 or 1)
  end

  local last = results[#results]
  if not last then
    fail(place, "the run", "it died or timed out before any spec")
  elseif last.status ~= "finished" then
    fail(
      place,
      title(last),
      "the run died or timed out " .. (last.status == "started" and "in" or "after") .. " this"
    )
  elseif count == 0 then
    fail(place, "the run", "it ran no spec")
  end
end

for _, place in ipairs(arg) do
  local file = io.open(("%s/%s.failed"):format(folder, place))
  local status = file and file:read "*l"
  if status == GUEST_IS_GONE and not read_results(place)[1] then
    local what = "every spec of this place"
    skips[#skips + 1] = { place = place, title = what, reason = "Debian no longer serves its kernel" }
    ran[what] = true
  else
    add_place(place)
    if status and #failures == 0 then
      fail(place, "the run", "it ended with status " .. status)
    end
  end
end

print()
for _, skip in ipairs(skips) do
  print(("SKIPPED [%s] %s\n  %s"):format(skip.place, skip.title, skip.reason))
  if everywhere and not ran[skip.title] then
    fail("everywhere", skip.title, "no place ran this spec")
    ran[skip.title] = true
  end
end
for _, failure in ipairs(failures) do
  print("FAILED " .. failure)
end
print(("%d passed, %d failed, %d skipped"):format(passed, #failures, #skips))
os.exit(#failures == 0 and 0 or 1)
