-- For `make soak`: record.lua --rotate on processes that keep coming and going.

local assert = require "luassert"
local bs = require "bpfscript"
local soak = require "tests.support.soak"
local support = require "tests.support"

local rotation_soak = {}

local SIGTERM = 15
local KEPT = 20

-- Each job is a binary that has never been seen, with a build id of its own, and has threads or children.
local JOBS = [[
  n=0
  while :; do
    n=$((n + 1))
    printf '\4\0\0\0\24\0\0\0\3\0\0\0GNU\0%020d' $n >note
    objcopy --update-section .note.gnu.build-id=note "$0" job-$n
    ./job-$n split 20 200 100 8 && ./job-$n brood 10 1 || exit
    rm job-$n
    sleep 0.05
  done >/dev/null]]

local function record_churn(...)
  local jobs = support.start { "sh", "-c", JOBS, support.workload "waits", cwd = support.folder() }
  local folder = support.folder()
  local words = { "record.lua", "-p", jobs.pid, "--keep", KEPT, cwd = folder, ... }
  return support.start(support.bpfscript(words)), folder
end

-- Waits for files of the series that are newer than `latest`. Gives their profiles, and the last name.
local function next_files(folder, latest)
  local names = support.eventually(function()
    local newer = bs.lists.filter(support.names_in(folder), function(name)
      return name:find "Z%.pb%.gz$" and name > latest
    end)
    return newer[1] and newer
  end, "the next file")
  return bs.lists.map(names, function(name)
    return bs.load(folder .. "/" .. name)
  end), names[#names]
end

-- `mode` is a flag of record.lua.
function rotation_soak.run(mode)
  local recorder, folder = record_churn(mode, "--rotate", "2s")
  local latest, ended, profiles = "", nil, nil
  soak.stays_flat(recorder.pid, function()
    profiles, latest = next_files(folder, latest)
    for _, profile in ipairs(profiles) do
      assert.is_true(profile:filter({ frame = "^main$" }).total > 0, latest)
      -- Lengths are added up from the first period on, so even tiny gaps would show in the end.
      ended = ended or profile.window.start
      assert.near(ended, profile.window.start, 0.05)
      ended = ended + profile.window.length / 1e9
    end
  end)
  assert.equal(0, recorder:finish(SIGTERM).status)
  assert.is_true(#support.names_in(folder) <= KEPT)
end

return rotation_soak
