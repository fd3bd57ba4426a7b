-- What the page holds of a timeline.
local bs = require "bpfscript"
local explained_profiles = require "tests.support.explained_profiles"
local lanes = require "bpfscript.formats.flame_graph.sections.lanes"
local timelines = require "tests.support.timelines"

local MS = 1e6

local function outline(slices)
  return bs.lists.map(slices, function(slice)
    local activity = slice.running > 0 and "running" or slice.runnable > 0 and "runnable" or "blocked"
    return ("%s %.0f-%.0f"):format(activity, slice.from / MS, slice.to / MS)
  end)
end

local function sum(slices, field)
  local total = 0
  for _, slice in ipairs(slices) do
    total = total + slice[field]
  end
  return total
end

local function on_path(chart)
  return bs.lists.map(chart.lanes, function(lane)
    return { lane.thread.comm, lane.on_path and lane.on_path / MS }
  end)
end

local function chart_in(profile)
  return explained_profiles.data(profile:render "html", "lanes").charts[1]
end

describe("the lanes of a timeline", function()
  it("have each run and wait, with its cause and waker, and the steps of the critical path", function()
    local chart = lanes.charts(explained_profiles.build(), {})[1]
    assert.same({ { "make", 6 }, { "slow", 94 }, { "quick" } }, on_path(chart))
    local make, slow = chart.lanes[1], chart.lanes[2]
    assert.same(
      { "running 0-4", "blocked 4-30", "running 30-31", "blocked 31-96", "runnable 96-98", "running 98-100" },
      outline(make.slices)
    )
    assert.same({ "running 0-2", "runnable 96-98", "running 98-100" }, outline(make.steps))
    assert.same({ "runnable 2-3", "running 3-50", "blocked 50-80", "running 80-96" }, outline(slow.steps))
    assert.same({ comm = "quick", pid = 3, tid = 3 }, make.slices[2].waker)
    assert.same({ "disk read", "interrupt" }, { slow.slices[3].cause, slow.slices[3].ending })
    assert.same({ 100 * MS, 0, false }, { chart.length, chart.omitted, chart.is_merged })
  end)

  it("give a span the path that report.lua gives it", function()
    local profile = explained_profiles.build()
    local charts = lanes.charts(profile, { 1 })
    assert.equal(
      tostring(profile:critical_path({ span = 1 }):group "tid"),
      tostring(charts[2].path:group "tid")
    )
    assert.same({ 67 * MS, 2 }, { charts[2].length, #charts[2].lanes })
    assert.equal("runnable 65-67", outline(charts[2].lanes[2].steps)[1])
  end)

  it("join short parts when there are too many, and keep long ones and every total exact", function()
    local busy, clock = { tid = 1, comm = "busy" }, 0
    for turn = 1, 10000 do
      local wait = turn == 5000 and 3000 or 2
      busy[#busy + 1] = { "running", clock, clock + 1 }
      busy[#busy + 1] = { "sleeping", clock + 1, clock + 1 + wait, by = "timer" }
      clock = clock + 1 + wait
    end
    local calm = { tid = 2, comm = "calm", { "running", 0, 1 }, { "sleeping", 1, 2 }, { "running", 2, 3 } }
    local chart = lanes.charts(timelines.profile { busy, calm }, {})[1]
    local slices = chart.lanes[1].slices
    assert.is_true(chart.is_merged and #slices > 4000 and #slices < 16000, #slices)
    assert.same(
      { 10000 * MS, 22998 * MS, 20000 },
      { sum(slices, "running"), sum(slices, "blocked"), sum(slices, "parts") }
    )
    local long = bs.lists.filter(slices, function(slice)
      return slice.blocked > 100 * MS
    end)
    assert.same({ { "blocked 14998-17998" }, 1 }, { outline(long), long[1].parts })
    assert.same({ "running 0-1", "blocked 1-2", "running 2-3" }, outline(chart.lanes[2].slices))
  end)

  it("keep the threads on the path and those that ran most, and the page says what it left out", function()
    local threads =
      { { tid = 1, comm = "main", { "sleeping", 0, 300, by = "timer" }, { "running", 300, 301 } } }
    for tid = 2, 230 do
      threads[tid] = { tid = tid, comm = "other", { "running", 0, tid } }
    end
    local chart = chart_in(timelines.profile(threads))
    assert.same({ 200, "main/1", "other/32" }, { #chart.lanes, chart.lanes[1].name, chart.lanes[200].name })
    assert.matches("^230 threads for 301 ms, from .*; 301 ms of critical path$", chart.headline)
    assert.same({ "Left out: 30 threads: those off the path that ran least." }, chart.notes)
  end)

  it("are all on the path in the page of a critical path", function()
    local chart = lanes.charts(explained_profiles.build():critical_path(), {})[1]
    assert.same({ { "make", 6 }, { "slow", 94 } }, on_path(chart))
    assert.same(outline(chart.lanes[2].slices), outline(chart.lanes[2].steps))
  end)

  it("are only of the threads that passed a filter, on the path of the whole recording", function()
    local kept = explained_profiles.build("secret"):filter { comm = "make" }
    local chart = chart_in(kept)
    assert.same({ 1, "make/1", "6.00 ms" }, { #chart.lanes, chart.lanes[1].name, chart.lanes[1].onPath })
    assert.same({ "Only the threads that passed the filters are drawn, with all their time." }, chart.notes)
    assert.is_nil(kept:render("html"):find "disk read")
  end)

  it("cost the page only their section if they cannot be read", function()
    local joined =
      explained_profiles.build():merge(timelines.profile({ { tid = 9, comm = "x" } }, { session = 2 }))
    assert.matches("Not drawn: the timelines of several recordings cannot be joined", joined:render "html")
    local damaged = timelines.profile { { tid = 9, comm = "x", { "running", 0, 1, frame = "f" } } }
    damaged.extras.timeline[1].bytes = "\255"
    assert.matches("Not drawn: the timeline is damaged", damaged:render "html")
  end)
end)
