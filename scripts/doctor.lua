-- Try each kernel feature and privilege, and say what works here
local bs = require "bpfscript"

local flags = bs.script.parse(arg, {
  name = "doctor.lua",
  summary = "Try each kernel feature and privilege; say what works here, and what would enable the rest.",
  examples = { "bpfscript doctor.lua", "bpfscript doctor.lua -j" },
}, function(parser)
  bs.script.output_flags(parser)
end)

bs.with(bs.output(flags.output), function(output)
  local findings = bs.doctor()
  if flags.json then
    for _, finding in ipairs(findings) do
      output:print(bs.json.encode(finding, { "feature", "works" }))
    end
  else
    output:print(tostring(findings))
  end
end)
