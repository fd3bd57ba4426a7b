local programs = require "tests.support.programs"
local support = require "tests.support"

local function examine(command)
  return support.json_lines(support.must((command or support.bpfscript) { "doctor.lua", "-j" }))
end

describe("doctor.lua", function()
  -- An examination tries every feature, which is slow under emulation, so two specs share one.
  local findings

  it("says which methods work on this kernel, and what would enable the rest", function()
    findings = findings or examine()
    for _, feature in ipairs {
      "method stats",
      "method sample",
      "shared counters",
      "bpffs",
    } do
      local finding = programs.row(findings, { feature = feature })
      assert.is_true(finding.works, finding.reason)
    end
    for _, feature in ipairs { "probe points", "uprobes", support.guest and "kernel functions" or nil } do
      local finding = programs.row(findings, { feature = feature })
      assert.equal(support.has_linux "6.1", finding.works, finding.reason)
    end
    local probe = programs.row(findings, { feature = "method probe" })
    assert.equal(programs.can_probe(programs.load("known"):program "empty"), probe.works)
    assert.equal(not probe.works, probe.reason ~= nil and probe.remedy ~= nil)
  end)

  it("agrees with record.lua on off-CPU recording, and on the Linux that it needs", function()
    findings = findings or examine()
    local finding = programs.row(findings, { feature = "off-CPU recording" })
    local words = { "record.lua", "--off-cpu", "-o", support.folder() .. "/waits.pb.gz", "--", "true" }
    local result = support.run(support.bpfscript(words))
    if support.has_linux "5.18" then
      assert.same({ true, 0 }, { finding.works, result.status })
      return
    end
    assert.same({ false, 1 }, { finding.works, result.status })
    assert.matches("^off%-CPU recording needs Linux 5%.18 or later, and this is %d", finding.reason)
    assert.matches("^Linux 5%.18 ", finding.remedy)
    assert.equal("bpfscript: " .. finding.reason .. "\n", result.stderr)
  end)

  it("says that probes do not work where the kernel refuses them #portable", function()
    local probe = programs.row(examine(programs.without_fentry), { feature = "method probe" })
    assert.same(
      { false, "this kernel refuses fentry probes: Operation not permitted" },
      { probe.works, probe.reason }
    )
    assert.matches("policy lets fentry programs load", probe.remedy)
  end)

  it("names the missing capability", function()
    local shown = support.must { "setpriv", "--bounding-set=-all", support.binary, "doctor.lua" }
    assert.matches("\nCAP_SYS_ADMIN +NO", shown)
    assert.matches(
      "\nmethod stats +NO [^\n]*\n +because [^\n]*missing CAP_[^\n]*\n +to get it: run as root",
      shown
    )
  end)

  it("sees hidden addresses", function()
    if support.guest ~= "5.10" then
      pending "sysctls change only in a guest, and the oldest kernel has the fewest features to try"
    end
    support.set_sysctl("kernel/kptr_restrict", "2")
    local finding = programs.row(examine(), { feature = "JIT addresses" })
    assert.same({ false, "sysctl kernel.kptr_restrict=1" }, { finding.works, finding.remedy })
  end)
end)
