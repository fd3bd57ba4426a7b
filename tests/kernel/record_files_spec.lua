-- bs.record's files, on a session whose results are known. record_safety_spec.lua has record.lua itself.
local bs = require "bpfscript"
local lfs = require "lfs"
local small_disk = require "tests.support.small_disk"
local support = require "tests.support"

local PERIOD, DAY, NEARLY_FULL = "5ms", 86400, 100 * 1024

local notes

before_each(function()
  local note = bs.script.note
  notes = ""
  bs.script.note = function(message)
    notes = notes .. message .. "\n"
  end
  support.defer(function()
    bs.script.note = note
  end)
end)

local function await_note(pattern)
  support.eventually(function()
    return notes:find(pattern)
  end, pattern)
end

-- Gives a running session, and a function that adds 1, or its amount, to each of the stacks that it is given.
local function counting_session(cumulative)
  local news = {}
  local session = bs.session {
    title = "known stacks",
    cumulative = cumulative,
    collect = function()
      local collected = news
      news = {}
      return collected
    end,
    result = function(totals, window)
      local samples = bs.lists.map(bs.lists.sorted_keys(totals), function(name)
        return { comm = "c", stack = { name }, total = totals[name] }
      end)
      return bs.profile(samples, { window = window })
    end,
  }
  return support.closing(session):start(),
    function(names, amounts)
      for index, name in ipairs(names) do
        news[name] = (news[name] or 0) + (amounts and amounts[index] or 1)
      end
    end
end

local function protected(path, session)
  local file = support.closing(bs.record.file(path))
  file:protect(session, PERIOD)
  return file
end

local function await_total(path, total)
  support.eventually(function()
    return support.exists(path) and bs.load(path).total == total
  end, ("a total of %.0f in %s"):format(total, path))
end

-- They do not compress.
local function random_names(count, length)
  local names = {}
  for index = 1, count do
    local letters = {}
    for position = 1, length do
      letters[position] = math.random(48, 122)
    end
    names[index] = string.char(unpack(letters))
  end
  return names
end

describe("a partial file #portable", function()
  it("follows the session, is private, and goes once the file is whole", function()
    local folder, session, add = support.folder(), counting_session()
    local file = protected(folder .. "/a.folded", session)
    assert.same({}, support.names_in(folder))
    for round = 1, 3 do
      add { "x", "y" }
      await_total(folder .. "/a.folded.partial", 2 * round)
    end
    assert.equal("rw-------", lfs.attributes(folder .. "/a.folded.partial", "permissions"))
    file:save(session:read())
    assert.same({ "a.folded" }, support.names_in(folder))
    assert.equal("c;x 3\nc;y 3\n", support.read(folder .. "/a.folded"))
    assert.equal("", notes)
  end)

  it("stays if the file is never saved, and is never overwritten by the next", function()
    local path = support.folder() .. "/a.pb.gz"
    local expected = { path .. ".partial", path .. ".2.partial", path .. ".3.partial" }
    for number, partial in ipairs(expected) do
      local session, add = counting_session()
      local file = protected(path, session)
      add { unpack({ "x", "y", "z" }, 1, number) }
      await_total(partial, number)
      file:close()
      assert.matches(partial .. " holds what was recorded", notes, 1, true)
    end
    assert.matches(path .. ".partial is from another recording", notes, 1, true)
    local session = counting_session()
    protected(path, session):save(session:read())
    assert.same(expected, bs.record.partials(path))
    assert.equal(1, bs.load(expected[1]).total)
  end)

  it("is begun again if it is moved away, and leaves alone what takes its name", function()
    local path, session, add = support.folder() .. "/a", counting_session()
    local file = protected(path, session)
    add { "x" }
    await_total(path .. ".partial", 1)
    assert(os.rename(path .. ".partial", path .. ".moved"))
    support.write(path .. ".partial", "another's")
    add { "x" }
    await_total(path .. ".2.partial", 2)
    file:save(session:read())
    assert.equal("another's", support.read(path .. ".partial"))
    assert.equal(1, bs.load(path .. ".moved").total)
  end)

  it("does not grow without end under a steady workload", function()
    local path, session, add = support.folder() .. "/a", counting_session()
    protected(path, session)
    -- Random amounts do not compress, so a few rounds are enough.
    local names, amounts, total, sizes = {}, {}, 0, { 0 }
    for index = 1, 5000 do
      names[index], amounts[index] = tostring(index), math.random(2 ^ 30)
      total = total + amounts[index]
    end
    repeat
      add(names, amounts)
      await_total(path .. ".partial", #sizes * total)
      table.insert(sizes, lfs.attributes(path .. ".partial", "size"))
      assert.is_true(sizes[#sizes] < 5 * sizes[2] + 256 * 1024)
    until sizes[#sizes] < sizes[#sizes - 1]
    assert.is_true(#sizes > 4, "it was hardly ever appended to")
    assert.is_true(sizes[#sizes] < 1.5 * sizes[2])
  end)

  it("is only appended to if stacks hardly repeat", function()
    local path, session, add = support.folder() .. "/a", counting_session()
    protected(path, session)
    local rounds, first = 0, nil
    repeat
      add(random_names(100, 500))
      rounds = rounds + 1
      await_total(path .. ".partial", 100 * rounds)
      local file = lfs.attributes(path .. ".partial")
      -- While it is open, no other file can get its inode.
      first = first or support.closing(assert(io.open(path .. ".partial"))) and file
      assert.equal(first.ino, file.ino)
    until file.size > 10 * first.size + 512 * 1024
  end)

  it("is only appended to if writing it anew would take long", function()
    local path, session, add = support.folder() .. "/a", counting_session()
    protected(path, session)
    add { "x" }
    await_total(path .. ".partial", 1)
    support.closing(assert(io.open(path .. ".partial")))
    local inode = lfs.attributes(path .. ".partial", "ino")
    -- These take about 35 MB. The session claims that a new file would need only half of that.
    local block = table.concat(random_names(10, 4000))
    local names = {}
    for index = 1, 1100 do
      names[index] = index .. block
    end
    add(names)
    local read = session.read
    function session.read()
      session.was_reviewed = true
      local half = read(session)
      function half.size()
        return #names / 2
      end
      return half
    end
    support.eventually(function()
      return session.was_reviewed
    end)
    assert.is_true(lfs.attributes(path .. ".partial", "size") > 32 * 2 ^ 20)
    assert.equal(inode, lfs.attributes(path .. ".partial", "ino"))
  end)

  it("has no figures in its notes that later parts would make wrong", function()
    local path, part = support.folder() .. "/a", 0
    local session = bs.session {
      title = "losing",
      result = function()
        part = part + 1
        local warnings = {
          ("[lost] holds %d.5 ms, which is 0.%d%% of the total, because %d of 1,200 samples were lost"):format(
            part,
            part,
            part
          ),
          ("%d long waits could not be kept singly"):format(part + 1),
          "program 12 is gone",
        }
        return bs.profile(
          { { stack = { "[lost]" }, total = 1 } },
          { warnings = warnings, lost = { ring = 2 } }
        )
      end,
    }
    protected(path, support.closing(session):start())
    support.eventually(function()
      return part >= 3
    end)
    local loaded = bs.load(path .. ".partial")
    assert.same({
      "[lost] holds some time, because some samples were lost",
      "some long waits could not be kept singly",
      "program 12 is gone",
    }, loaded.notes)
    assert.same({ loaded.notes, 2 * loaded.total }, { loaded.warnings, loaded.lost.ring })
  end)

  it("stops before the disk is full, and catches up when there is room", function()
    local disk, session, add = small_disk.mount(), counting_session()
    local partial = disk.folder .. "/a.partial"
    protected(disk.folder .. "/a", session)
    add { "x" }
    await_total(partial, 1)
    -- For a moment the disk is quite full, which would be another failure.
    session:stop()
    disk:fill(NEARLY_FULL)
    session:start()
    add { "y" }
    await_note "a.partial: the disk is nearly full; recording goes on"
    add { "z" }
    bs.sleep "50ms"
    assert.equal(1, bs.load(partial).total)
    disk:free()
    await_total(partial, 3)
    assert.matches("^[^\n]*\n[^\n]*a.partial is up to date again\n$", notes)
  end)

  it("holds a rotation's current period, and takes nothing from it", function()
    local folder, session, add = support.folder(), counting_session(false)
    local rotation = support.closing(bs.record.rotation(folder .. "/a.pb.gz"))
    rotation:protect(session, PERIOD)
    for _ = 1, 2 do
      for total = 1, 3 do
        add { "x" }
        await_total(folder .. "/a.pb.gz.partial", total)
      end
      assert.equal(3, bs.load(rotation:save(session:take())).total)
      assert.same({}, bs.record.partials(folder .. "/a.pb.gz"))
    end
  end)
end)

describe("a partial file of a real session #portable", function()
  for _, kind in ipairs { "oncpu", "offcpu" } do
    it(("of bs.%s adds up to the period, of which it takes nothing"):format(kind), function()
      support.needs_linux(kind == "offcpu" and "5.18" or "5.10")
      local busy, path = support.start { "sh", "-c", "while :; do :; done" }, support.folder() .. "/a.pb.gz"
      local session = support.closing(bs[kind] { pid = busy.pid, cumulative = false }):start()
      local rotation = support.closing(bs.record.rotation(path))
      rotation:protect(session, "50ms")
      local sizes = {}
      support.eventually(function()
        sizes[lfs.attributes(path .. ".partial", "size") or 0] = true
        return #bs.lists.sorted_keys(sizes) > 3 and bs.load(path .. ".partial").total > 0
      end, "three parts")
      local parts, rest = bs.load(path .. ".partial"), session:stop():take { keep = true }
      local period = session:take()
      assert.near(period.window.length, parts.window.length + rest.window.length, 1e3)
      assert.near(period.total, parts.total + rest.total, period.total * 0.01)
      assert.equal(0, session:read().total)
    end)
  end
end)

local function period_at(start, name)
  return bs.profile(
    { { comm = "c", stack = { name or "x" }, total = 1 } },
    { window = { start = start, length = 1 } }
  )
end

describe("a rotation #portable", function()
  it("never replaces a file that starts at the same moment", function()
    local folder = support.folder()
    local rotation = bs.record.rotation(folder .. "/a.folded")
    rotation:save(period_at(DAY, "first"))
    rotation:save(period_at(DAY, "second"))
    local names = support.names_in(folder)
    assert.same({ "a-19700102T000000.000Z.folded", "a-19700102T000000.001Z.folded" }, names)
    assert.equal("c;first 1\n", support.read(folder .. "/" .. names[1]))
  end)

  for limit, keep in pairs { number = 3, size = { size = 3 * #"c;x 1\n" }, age = { age = "3.5d", files = 9 } } do
    it(("keeps files by %s, with those of earlier runs, and deletes no others"):format(limit), function()
      local folder, now, paths = support.folder(), os.time(), {}
      local others =
        { "a-19700101T000000.000Z.pb.gz", "a-notes.folded", "a.folded", "b-19700101T000000.000Z.folded" }
      for _, name in ipairs(others) do
        support.write(folder .. "/" .. name, "not of the series")
      end
      assert(lfs.mkdir(folder .. "/a-19700102T000000.000Z.folded"))
      for days = 6, 2, -1 do
        paths[days] = bs.record.rotation(folder .. "/a.folded"):save(period_at(now - days * DAY))
      end
      paths[1] = bs.record.rotation(folder .. "/a.folded", keep):save(period_at(now - DAY))
      assert.same({ true, true, true, false, false, false }, bs.lists.map(paths, support.exists))
      assert.equal(#others + 1 + 3, #support.names_in(folder))
    end)
  end

  it("keeps the file that it has just written, whatever the limits and the clock", function()
    local folder = support.folder()
    local rotation = bs.record.rotation(folder .. "/a.folded", { size = 1, age = 1 })
    rotation:save(period_at(2 * DAY))
    rotation:save(period_at(DAY))
    assert.same({ "a-19700102T000000.000Z.folded" }, support.names_in(folder))
  end)

  it("holds the files that would fill the disk, and writes them when there is room", function()
    local disk = small_disk.mount()
    local rotation = bs.record.rotation(disk.folder .. "/a.folded")
    disk:fill(NEARLY_FULL)
    for day = 1, 2 do
      assert.matches("nearly full", support.failure(rotation.save, rotation, period_at(day * DAY)).message)
    end
    assert.same({}, disk:names())
    disk:free()
    assert.matches("a%-19700104T", rotation:save(period_at(3 * DAY)))
    assert.equal(3, #disk:names())
    assert.is_true(rotation:close())
  end)

  it("drops the oldest of the files that it holds, beyond 64 MiB", function()
    local folder = support.folder() .. "/gone"
    assert(lfs.mkdir(folder))
    local rotation = bs.record.rotation(folder .. "/a.folded")
    assert(lfs.rmdir(folder))
    local bytes = ("x"):rep(30 * 2 ^ 20)
    for day = 1, 3 do
      local large = { window = { start = day * DAY } }
      function large.save(_, output)
        output:write(bytes)
      end
      support.failure(rotation.save, rotation, large)
    end
    assert.matches("^[^\n]*a%-19700102T[^\n]* is lost[^\n]*\n$", notes)
    assert(lfs.mkdir(folder))
    assert.is_false(rotation:close())
    assert.same(
      { "a-19700103T000000.000Z.folded", "a-19700104T000000.000Z.folded" },
      support.names_in(folder)
    )
  end)

  it("starts on a nearly full disk only if its limits make room", function()
    local disk = small_disk.mount()
    support.write(disk.folder .. "/a-19700101T000000.000Z.pb.gz", ("x"):rep(2 ^ 20))
    support.write(disk.folder .. "/a-19700102T000000.000Z.pb.gz", "x")
    disk:fill(NEARLY_FULL)
    assert.matches("nearly full", support.failure(bs.record.rotation, disk.folder .. "/a.pb.gz", 2).message)
    bs.record.rotation(disk.folder .. "/a.pb.gz", { size = 1000 })
    assert.same({ "a-19700102T000000.000Z.pb.gz" }, disk:names())
  end)
end)

describe("a large file #portable", function()
  local MEGABYTE = ("x"):rep(2 ^ 20)

  -- Stands for a profile that is saved in so many pieces. `after_piece` is given the number of each.
  local function large(pieces, after_piece)
    local profile = { window = { start = DAY, length = 1 } }
    function profile.save(_, output)
      for piece = 1, pieces do
        output:write(MEGABYTE)
        after_piece(piece)
      end
    end
    return profile
  end

  local function room_in(disk)
    local trial = bs.output(disk.folder .. "/trial")
    local room = trial:room()
    trial:discard()
    return room
  end

  it("goes to the disk while it is encoded, and stops where the disk gets nearly full", function()
    local disk, rooms = small_disk.mount(), {}
    local rotation, before = bs.record.rotation(disk.folder .. "/a.folded"), room_in(disk)
    local profile = large(5, function(piece)
      rooms[piece] = rooms[piece] or (before - room_in(disk)) / 2 ^ 20
    end)
    assert.matches("nearly full", support.failure(rotation.save, rotation, profile).message)
    -- The last two pieces are reached only when it is encoded again, to be held in memory.
    assert.same({ 1, 2, 3, 0, 0 }, rooms)
    assert.same({}, disk:names())
  end)

  it("is held without its bytes if a rotation cannot write it", function()
    local folder, tries = support.folder() .. "/gone", 0
    assert(lfs.mkdir(folder))
    local rotation = bs.record.rotation(folder .. "/a.folded")
    assert(lfs.rmdir(folder))
    support.failure(
      rotation.save,
      rotation,
      large(65, function(piece)
        tries = tries + (piece == 1 and 1 or 0)
      end)
    )
    assert(lfs.mkdir(folder))
    assert.is_true(rotation:close())
    assert.equal(2, tries)
    assert.equal(65 * 2 ^ 20, lfs.attributes(folder .. "/a-19700102T000000.000Z.folded", "size"))
  end)
end)
