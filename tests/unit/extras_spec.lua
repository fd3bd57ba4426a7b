local bs = require "bpfscript"
local builder = require "bpfscript.profile.builder"
local extras = require "bpfscript.profile.extras"
local gzip = require "tests.support.gzip"
local support = require "tests.support"

local KIND = {
  shape = {
    span = "number?",
    name = "string",
    time = "number?",
    bytes = "bytes?",
    ids = { "number", optional = true },
  },
}

local function profile_with(records, host)
  local built = builder.new()
  for _, record in ipairs(records) do
    local sample = { stack = { { name = record.name, kind = "user" } }, total = 5, span = record.span }
    built:add(sample)
    sample.time = 100
    built:add_wait(sample)
  end
  return built:finish { host = host, extras = { trial = records } }
end

local function saved(profile)
  local path = support.folder() .. "/extras.pb.gz"
  profile:save(path)
  return path
end

local function appended(parts)
  local path = support.folder() .. "/appended.pb.gz"
  local output = bs.output(path)
  local appender = bs.appender(output)
  for _, part in ipairs(parts) do
    appender:append(part)
  end
  output:close()
  return bs.load(path)
end

---The name in each record, sample and long wait, by its span.
local function names_by_span(profile)
  local names = { records = {}, samples = {}, waits = {} }
  for _, record in ipairs(extras.of(profile, "trial")) do
    names.records[record.span] = record.name
  end
  for _, part in ipairs { "samples", "waits" } do
    for sample in profile[part](profile) do
      names[part][sample.span] = sample.stack[1].name
    end
  end
  return names
end

describe("a profile's extra records", function()
  before_each(function()
    package.loaded.trial_kind, extras.KINDS.trial = bs.lists.copy(KIND), "trial_kind"
  end)

  after_each(function()
    package.loaded.trial_kind, extras.KINDS.trial = nil, nil
  end)

  it("are saved with all their digits and bytes", function()
    local records = {
      { name = 'a"\n\0', time = 1767225600.1234567, ids = { 1, 2 ^ 53 } },
      { name = "b", bytes = ("\0\255\1"):rep(200000), ids = {} },
      { name = "c", bytes = "" },
    }
    assert.same(records, extras.of(bs.load(saved(profile_with(records))), "trial"))
  end)

  it("may have their bytes elsewhere until they are saved", function()
    local stored = { size = 3 }
    function stored.read()
      return "abc"
    end
    local loaded = bs.load(saved(profile_with { { name = "a", bytes = stored } }))
    assert.equal("abc", extras.bytes(extras.of(loaded, "trial")[1]))
  end)

  it("stay through filtering and mapping, unless their kind filters them", function()
    local p = profile_with { { name = "a", span = 1 }, { name = "b", span = 2 } }
    assert.equal(2, #extras.of(p:filter({ span = 2 }):map({ drop = "b" }):filter { from = 0 }, "trial"))
    function package.loaded.trial_kind.filter(records, kept)
      return { records[kept:group("span")[1].key] }
    end
    assert.same({ { name = "b", span = 2 } }, extras.of(p:filter { span = 2 }, "trial"))
    assert.equal(2, #extras.of(p, "trial"))
  end)

  it("are joined alike by merging and by appending, with their hosts", function()
    local parts = { profile_with({ { name = "a" } }, "one"), profile_with({ { name = "b" } }, "two") }
    function package.loaded.trial_kind.join(records)
      return { records[#records] }
    end
    local expected = { { name = "b", host = "two" } }
    assert.same(expected, extras.of(parts[1]:merge(parts[2]), "trial"))
    assert.same(expected, extras.of(appended(parts), "trial"))
  end)

  it("keep their span numbers, unless another profile has used one", function()
    local parts = {
      profile_with { { name = "a", span = 1 } },
      profile_with { { name = "b", span = 2 } },
      profile_with { { name = "c", span = 1 }, { name = "d", span = 3 } },
    }
    local names = { "a", "b", "c", [5] = "d" }
    local expected = { records = names, samples = names, waits = names }
    assert.same(expected, names_by_span(parts[1]:merge(parts[2], parts[3])))
    assert.same(expected, names_by_span(appended(parts)))
  end)

  it("are passed over if their kind is unknown", function()
    local path = saved(profile_with { { name = "a" } })
    extras.KINDS.trial = nil
    assert.same({ 5, {} }, { bs.load(path).total, extras.of(bs.load(path), "trial") })
  end)

  it("are refused if they are damaged", function()
    local bytes = gzip.unpack(support.read(saved(profile_with { { name = "a", span = 1000, time = 12345 } })))
    local damages = { name = { '"a"', "123" }, span = { "1000", "-1.5" }, time = { "12345", "1e999" } }
    damages.JSON = { '{"name"', '["name"' }
    for field, damage in pairs(damages) do
      local _, failure = bs.errors.try(bs.load, "x", { content = (bytes:gsub(damage[1], damage[2])) })
      assert.equal(("x is damaged (a trial record has no valid %s)"):format(field), failure.message)
    end
  end)
end)
