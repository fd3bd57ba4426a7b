-- conda-forge's builds of other projects' programs. Tag the specs that use them #long.

local support = require "tests.support"

local conda = {}

-- The path of a program in a package such as "python=3.13", which is installed into the cache on first use.
-- Where that cannot be done, it skips the current spec, whose `pending` it is given.
function conda.program(package, name, pending)
  local result = support.run { support.root .. "/tests/setup/conda", package }
  if result.status ~= 0 then
    pending(("needs conda-forge: %s: %s"):format(package, result.stderr:match "([^\n]*)\n*$"))
  end
  return ("%s/bin/%s"):format(result.stdout:match "[^\n]+", name)
end

return conda
