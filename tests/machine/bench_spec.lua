local bs = require "bpfscript"
local support = require "tests.support"

local BENCHED = support.workload "benched.bpf.o"
local GATED = support.workload "gated.bpf.o"
local VERIFIED = support.workload "verified.bpf.o"

local function bench(words)
  return support.run(support.bpfscript { "bench.lua", unpack(words) })
end

local function rows_of(words)
  local result = bench { "-j", "-n", "1000", "-r", "2", unpack(words) }
  assert(result.status == 0, result.stderr)
  return support.json_lines(result.stdout), result.stderr
end

local function file(name, content)
  return support.write(support.folder() .. "/" .. name, content)
end

local function word(value)
  return string.char(value % 256, math.floor(value / 256) % 256, math.floor(value / 65536), 0)
end

local function ip_from(last_octet)
  return "\69\0\0\50\0\0\0\0\64\17\0\0\192\0\2" .. string.char(last_octet) .. ("\0"):rep(34)
end

local ETHERNET = ("\2"):rep(12) .. "\8\0"

local function pcap(link_type, frames, snap_length)
  local parts = { "\212\195\178\161\2\0\4\0", word(0), word(0), word(262144), word(link_type) }
  for _, frame in ipairs(frames) do
    local kept = frame:sub(1, snap_length)
    parts[#parts + 1] = word(0) .. word(0) .. word(#kept) .. word(#frame) .. kept
  end
  return table.concat(parts)
end

local function pcapng(frames)
  local function block(kind, body)
    return kind .. word(#body + 12) .. body .. word(#body + 12)
  end
  local parts =
    { block("\10\13\13\10", "\77\60\43\26\1\0\0\0" .. ("\255"):rep(8)), block(word(1), word(1) .. word(0)) }
  for _, frame in ipairs(frames) do
    parts[#parts + 1] = block(word(6), word(0):rep(3) .. word(#frame):rep(2) .. frame)
  end
  return table.concat(parts)
end

local function traffic(header)
  return { header .. ip_from(1), header .. ip_from(7), header .. ip_from(2), header .. ip_from(3) }
end

local BLOCK_SEVEN = 'object:map("rules"):set("192.0.2.7", {})'

describe("bench.lua", function()
  it("reports the verdict of each type of program, and why one cannot be run", function()
    local verdicts = {}
    for _, row in ipairs((rows_of { BENCHED })) do
      verdicts[row.prog] = row.verdict or row["counter-value"] .. " " .. row.reason
      assert.same({ "test-run", "run-time", row.verdict and 1000 or 0 }, { row.method, row.event, row.runs })
    end
    assert.same({
      filter = "XDP_PASS",
      forward = "XDP_TX",
      dispatch = "XDP_ABORTED",
      tunable = "XDP_PASS",
      classify = "TC_ACT_UNSPEC",
      first_argument = "0",
      lookup = "SK_PASS",
      sampled = "<not supported> the kernel cannot test-run perf_event programs",
    }, verdicts)
    assert.equal(1, bench({ BENCHED, "--prog", "sampled" }).status)
  end)

  it("takes the same packets from every kind of capture, after --setup has filled a map", function()
    local setup = file("setup.lua", "\239\187\191" .. BLOCK_SEVEN .. "\r\n")
    for name, content in pairs {
      ethernet = pcap(1, traffic(ETHERNET)),
      cut = pcap(1, traffic(ETHERNET), 30),
      raw = pcap(101, traffic ""),
      cooked = pcap(113, traffic("\0\0" .. ETHERNET)),
      cooked2 = pcap(276, traffic("\8\0" .. ("\0"):rep(18))),
      pcapng = pcapng(traffic(ETHERNET)),
    } do
      local rows, notes =
        rows_of { BENCHED, "--prog", "filter", "--setup", setup, "--data", file(name, content) }
      assert.same({ XDP_PASS = 750, XDP_DROP = 250 }, rows[1].verdicts, name)
      assert.equal(name == "cut", notes:find "only the start of 4 packets" ~= nil)
    end
  end)

  it("takes a raw packet, a context and constants", function()
    local setup = file("setup.lua", "return function(object) " .. BLOCK_SEVEN .. " end")
    local packet = file("packet", ETHERNET .. ip_from(7))
    assert.equal(
      "XDP_DROP",
      rows_of({ BENCHED, "--prog=filter", "--setup", setup, "--data", packet })[1].verdict
    )
    assert.equal("XDP_TX", rows_of({ BENCHED, "--prog=filter", "--set", "fallback=3" })[1].verdict)
    local marked = file("context", word(0):rep(2) .. word(2))
    for _, context in ipairs { marked, "cb[4]=1,mark=2" } do
      assert.equal("TC_ACT_SHOT", rows_of({ BENCHED, "--prog=classify", "--context", context })[1].verdict)
    end
  end)

  it("names the cause of bad input, and keeps an existing output", function()
    local output = file("kept.json", "kept")
    for complaint, words in pairs {
      ["is text, not a packet"] = { "--data", file("hex", "02 00 00 00 00 02 02 00 00 00 00 01 08 00\r\n") },
      ["is empty"] = { "--data", file("empty", "") },
      ["is compressed"] = { "--data", file("a.pcap.gz", "\31\139\8" .. ("\0"):rep(40)) },
      ["holds no packets"] = { "--data", file("none.pcap", pcap(1, {})) },
      ["truncated dump file"] = { "--data", file("short.pcap", pcap(1, traffic(ETHERNET)):sub(1, -9)) },
      ["holds IEEE802_11 frames"] = { "--data", file("radio.pcap", pcap(105, traffic "")) },
      ["more than 100,000 packets"] = { "--data", file("long.pcap", pcap(1, {}) .. word(0):rep(400004)) },
      ["on a packet of 3 bytes"] = { "--data", file("runt", "\1\2\3") },
      ["its context may be wrong"] = { "--context", file("context", ("\1"):rep(400)) },
      ["context has no member 'mrk'"] = { "--context", "mrk=1" },
      ["no program named nope"] = { "--prog", "filter,nope" },
      ["no global variable named step"] = { "--set", "step=1" },
      ["steps: expected a whole number"] = { "--set", "steps=1.5" },
      ["no map named rule"] = { "--setup", file("setup.lua", "object:map 'rule'") },
      ["is not a BPF object file"] = { support.binary },
    } do
      local result = bench { "-o", output, BENCHED, unpack(words) }
      assert.matches(complaint, result.stderr, 1, true)
      assert.not_matches("traceback", result.stderr)
      assert.same({ 1, "kept" }, { result.status, support.read(output) })
    end
  end)

  it("shows the end of the verifier's log for a rejected object", function()
    local result = bench { support.workload "rejected.bpf.o" }
    assert.equal(1, result.status)
    assert.matches("; return %*%(__u8 %*%)%(long%)packet%->data;.*\ninvalid access to packet", result.stderr)
    assert.matches(
      "\nbpfscript: the verifier rejected careless in .-: R%d .* is outside of the",
      result.stderr
    )
  end)

  it("writes rows on which diff.lua finds a regression", function()
    local paths = {}
    for index, steps in ipairs { 16, 1024 } do
      paths[index] = support.folder() .. "/rows.json"
      bench { BENCHED, "--prog=tunable", "--set=steps=" .. steps, "-n", "25000", "-j", "-o", paths[index] }
    end
    local function status(before, after)
      return support.run(support.bpfscript { "diff.lua", before, after, "--fail-above", "50%" }).status
    end
    assert.same({ 3, 0 }, { status(paths[1], paths[2]), status(paths[2], paths[1]) })
  end)

  it("exits with 3 if the second object is slower by more than --fail-above", function()
    local slower = support.workload "gated_slower.bpf.o"
    local result = bench { GATED, slower, "-n", "20000", "--fail-above", "100%" }
    assert.equal(3, result.status, result.stderr)
    assert.matches(
      "regressed: run%-time of gated grew by [%d,.]+%%, over the limit of 100%%\n$",
      result.stderr
    )
    assert.equal(0, bench({ slower, GATED, "-n", "20000", "--fail-above", "100%" }).status)
  end)

  it("judges the sizes where nothing can be run", function()
    local result = bench { BENCHED, BENCHED, "--prog=sampled", "--fail-above=0%" }
    assert.same({ 0, "passed: no regression over 0% in 2 figures\n" }, { result.status, result.stderr })
  end)

  it("writes sizes on which diff.lua gates, as list.lua does", function()
    local function benched(calls)
      return file("rows.json", bench({ VERIFIED, "-n", "10", "-j", "--set=calls=" .. calls }).stdout)
    end
    local function listed(calls)
      local object = support.closing(bs.object(VERIFIED, { globals = { calls = calls } }))
      return file(
        "rows.json",
        support.must(support.bpfscript { "list.lua", "-j", object:program("calling").id })
      )
    end
    for _, rows in ipairs { benched, listed } do
      local small, large = rows(10), rows(1000)
      for status, after in pairs { [0] = rows(10), [3] = large } do
        local words = { "diff.lua", small, after, "--fail-above=0%", "--event=verified-insns" }
        assert.equal(status, support.run(support.bpfscript(words)).status)
      end
    end
  end)

  it("runs a loaded program only with --live", function()
    local object = support.closing(bs.object(support.workload "contexts.bpf.o"))
    local id = object:program("remark").id
    local refused = bench { "--prog", id }
    assert.same({ 2, 0 }, { refused.status, object:get "runs" })
    assert.matches("changes their live maps; add %-%-live", refused.stderr)
    local rows = rows_of { "--prog", id, "--live" }
    assert.same({ id, 1000, "TC_ACT_OK" }, { rows[1]["prog-id"], rows[1].runs, rows[1].verdict })
  end)

  it("refuses flags that do not go together", function()
    for complaint, words in pairs {
      ["give an object file"] = {},
      ["needs two object files"] = { BENCHED, "--fail-above=5%" },
      ["is not a percentage"] = { BENCHED, BENCHED, "--fail-above=5" },
      ["need --fail-above"] = { BENCHED, BENCHED, "--floor=1ns" },
      ["takes no object file"] = { BENCHED, "--live" },
    } do
      local result = bench(words)
      assert.matches(complaint, result.stderr, 1, true)
      assert.equal(2, result.status)
    end
  end)

  it("shows the lines that the verifier visits most with --annotate, also if it gives up", function()
    local result = bench { VERIFIED, "--prog=never_run", "--set=calls=1000", "--annotate" }
    assert.matches(
      "visits most\nVISITS .-\n +4[,0]* +[%d.]+%% +verified.bpf.c:13 +sink %+= 3;\n",
      result.stdout
    )
    result = bench { support.workload "rejected.bpf.o", "--annotate" }
    assert.matches(
      "visited most:\nVISITS [^\n]*\n[^\n]* sink %+= i;\n.*\nbpfscript: the verifier rej",
      result.stderr
    )
  end)

  it("does not pass after Ctrl-C", function()
    local setup = file("setup.lua", 'io.stderr:write "loaded"')
    local words = { "bench.lua", GATED, GATED, "--setup", setup, "--duration=1h", "--fail-above=900%" }
    local command = support.start(support.bpfscript(words))
    support.eventually(function()
      return command:stderr() ~= "" and bs.programs { pid = command.pid, name = "bpfscript_empty" }[1]
    end)
    assert.matches("bpfscript: cannot compare run%-time of gated: .*interrupted", command:finish(2).stderr)
  end)

  it("takes fewer than five loads only where loading is slow", function()
    -- On a clock that only the loads move, since on a busy machine every load is slow.
    local function loads(seconds)
      local clock = 'local now = 0; require("bpfscript.system.wait").now = function() return now end'
      local setup = file("setup.lua", "io.stderr:write '+'; pass_time()")
      local script = ("%s; function pass_time() now = now + %g end; dofile 'scripts/bench.lua'"):format(
        clock,
        seconds
      )
      local words =
        { file("timed.lua", script), "-n", 1000, "-r", 2, BENCHED, "--prog=filter", "--setup", setup }
      local result = support.run(support.bpfscript(words))
      assert.equal(0, result.status, result.stderr)
      return #result.stderr:match "^%+*"
    end
    assert.same({ 5, 2 }, { loads(0.49), loads(0.5) })
  end)

  it("shows the hot line with --annotate", function()
    local result = bench { BENCHED, "--prog=tunable", "--set=steps=1024", "-n", "100", "--annotate" }
    local shares = 0
    for share, line in result.stdout:gmatch "([%d.]+)%% +%d+ +([^\n]*)" do
      shares = shares + ((line:find "^value = " or line:find "^for ") and tonumber(share) or 0)
    end
    assert(shares > 50, result.stdout .. result.stderr)
  end)

  it("reports what it has at Ctrl-C", function()
    local setup = file("setup.lua", 'io.stderr:write "loaded"')
    local words = { "bench.lua", BENCHED, "--prog=filter,forward", "--setup", setup, "--duration=1h", "-j" }
    local command = support.start(support.bpfscript(words))
    support.eventually(function()
      return command:stderr() ~= "" and bs.programs { pid = command.pid, name = "bpfscript_empty" }[1]
    end)
    local rows = support.json_lines(command:finish(2).stdout)
    assert.same({ "XDP_PASS", "interrupted" }, { rows[1].verdict, rows[2].reason })
    assert.is_false(rows[1].complete)
  end)
end)
