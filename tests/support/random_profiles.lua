-- Seeded profiles that use every field, with few enough names that stacks share frames and recur.

local builder = require "bpfscript.profile.builder"
local model = require "bpfscript.profile.model"

local random_profiles = {}

random_profiles.NAMES =
  { "main", "run", "read", "lock wait", "a;b", "--", "-", "# x", "x_[k]", "é\n", "<T>", "" }

local MAPPING =
  { path = "/no/such/app", build_id = "abcdef", start = "0x400000", limit = "0x500000", offset = "0x1000" }

-- Totals are multiples of a quarter, so that sums are exact in any order.
function random_profiles.make(seed)
  math.randomseed(seed)
  local function pick(list)
    return list[math.random(#list)]
  end
  local function perhaps(value)
    return math.random(4) > 1 and value or nil
  end
  local function frame()
    local name, kind, line = pick(random_profiles.NAMES), pick(model.KINDS), math.random(3)
    return ({
      user = { name = name, kind = kind, address = "0x40100" .. line, mapping = MAPPING },
      kernel = { name = name, kind = kind, address = "0xffffffff8100000" .. line },
      bpf = {
        name = name,
        kind = kind,
        file = "f.c",
        line = line,
        source = "x++;",
        program = "p",
        program_id = 7,
      },
      marker = { name = name, kind = kind },
    })[kind]
  end
  local function thread()
    local stack, tid = {}, perhaps(math.random(4))
    for depth = 1, math.random(0, 6) do
      stack[depth] = frame()
    end
    return { stack = stack, comm = perhaps(pick(random_profiles.NAMES)), tid = tid, pid = tid and tid % 2 + 1 }
  end

  local profile = builder.new()
  for _ = 1, math.random(40) do
    local sample = thread()
    sample.total, sample.count = math.random(4e9) / 4, math.random(400) / 4
    sample.state, sample.cgroup = perhaps(pick(model.STATES)), perhaps(pick { "/", "/a", "/a/b", "/ab" })
    if sample.state and sample.state ~= "running" then
      sample.longest, sample.estimated = sample.total, math.random(3) == 1
      sample.waker = math.random(3) == 1 and thread() or nil
      sample.cause, sample.span = perhaps(pick(random_profiles.NAMES)), perhaps(math.random(3))
      sample.holder = sample.cause and perhaps { pid = math.random(2), tid = perhaps(math.random(4)) }
    end
    profile:add(sample)
    if sample.longest and math.random(3) == 1 then
      sample.time, sample.unfinished = 1.7e9 + math.random(80) / 8, math.random(3) == 1
      profile:add_wait(sample)
    end
  end
  return profile:finish {
    method = "test",
    event = "cpu-clock",
    host = "host" .. seed,
    window = { start = 1.7e9, length = math.random(10) * 1e9 },
    lost = { ring = math.random(0, 9) },
    notes = { "a note" },
  }
end

return random_profiles
