local programs = require "tests.support.programs"
local support = require "tests.support"

describe("doctor.lua", function()
  it("says which methods work on this kernel, and what would enable the rest", function()
    local findings = support.json_lines(support.must(support.bpfscript { "doctor.lua", "-j" }))
    for _, feature in ipairs {
      "method stats",
      "method sample",
      "shared counters",
      "off-CPU recording",
      "bpffs",
    } do
      local finding = programs.row(findings, { feature = feature })
      assert.is_true(finding.works, finding.reason)
    end
    local probe = programs.row(findings, { feature = "method probe" })
    assert.equal(programs.can_probe(programs.load("known"):program "empty"), probe.works)
    assert.equal(not probe.works, probe.reason ~= nil and probe.remedy ~= nil)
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
    if not support.guest then
      pending "sysctls change only in a guest"
    end
    support.set_sysctl("kernel/kptr_restrict", "2")
    local finding = programs.row(require("bpfscript").doctor(), { feature = "JIT addresses" })
    assert.same({ false, "sysctl kernel.kptr_restrict=1" }, { finding.works, finding.remedy })
  end)
end)
