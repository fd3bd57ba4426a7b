-- Run by `make soak [SOAK=DURATION]`, and by nothing else. Each mode has a file, so that they run side by side.

describe("record.lua --off-cpu --rotate under churn", function()
  it("keeps its descriptors and memory flat, and leaves no gap", function()
    require("tests.support.rotation_soak").run "--off-cpu"
  end)
end)
