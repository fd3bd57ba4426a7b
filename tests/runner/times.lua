-- The seconds that each spec took when it last ran, kept between runs in the file $BPFSCRIPT_TIMES.
local json = require "dkjson"

local times = {}

local path = assert(os.getenv "BPFSCRIPT_TIMES")

-- Gives { [place] = { [file] = { [spec's name] = seconds } } }.
function times.load()
  local file = io.open(path)
  if not file then
    return {}
  end
  local kept = json.decode(file:read "*a")
  file:close()
  return kept or {}
end

-- Other checkouts may read the file meanwhile, so it is replaced whole.
function times.save(kept, run)
  local draft = path .. "." .. run
  local file = assert(io.open(draft, "w"))
  assert(file:write(json.encode(kept, { indent = true })))
  assert(file:close())
  assert(os.rename(draft, path))
end

return times
