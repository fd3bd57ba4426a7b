-- The kernel memory that a map takes.

local core = require "bpfscript.core.maps"
local files = require "bpfscript.core.files"

local map_memory = {}

local SMALLEST_PAGE, SMALL_FILE = 4096, 4096
local NO_PREALLOC = 1
-- In bytes, on a 64-bit kernel.
local POINTER, BUCKET, HASH_HEADER, TRIE_HEADER = 8, 16, 48, 36

---@param fd integer  of a map
---@return integer bytes
local function reported(fd)
  local details = assert(files.read("/proc/self/fdinfo/" .. fd, SMALL_FILE))
  return tonumber(details:match "\nmemlock:%s*(%d+)") or 0
end

---@type boolean?
local kernel_measures

---Before Linux 6.4 the kernel reports whole pages, by a formula that takes every map to be full and leaves out
---most of what some kinds need.
---@return boolean
local function is_measured()
  if kernel_measures == nil then
    local fd, handle = core.create_smallest()
    kernel_measures = reported(fd) % SMALLEST_PAGE ~= 0
    handle:close()
  end
  return kernel_measures
end

---@param bytes integer
---@return integer
local function aligned(bytes)
  return math.ceil(bytes / POINTER) * POINTER
end

---@param about core.Map
---@return integer  the bytes of one key's values
local function value_bytes(about)
  local one = aligned(about.value_size)
  return about.cpus > 0 and POINTER + one * about.cpus or one
end

---@param about core.Map
---@param entries integer
---@return integer? bytes  nil where the kernel's formula is as good
local function by_layout(about, entries)
  local kind = about.type
  if kind == "array" or kind == "percpu_array" then
    return about.max_entries * value_bytes(about)
  elseif kind:find "ringbuf$" then
    return about.max_entries
  elseif kind == "lpm_trie" then
    return entries * (TRIE_HEADER + about.key_size + about.value_size)
  elseif kind == "hash" or kind == "hash_of_maps" or kind:find "^lru_" or kind == "percpu_hash" then
    local allocated = bit.band(about.flags, NO_PREALLOC) ~= 0 and entries or about.max_entries
    local _, exponent = math.frexp(about.max_entries - 1)
    return 2 ^ exponent * BUCKET + allocated * (HASH_HEADER + aligned(about.key_size) + value_bytes(about))
  end
end

---@param fd integer
---@param about core.Map
---@param entries? integer  if they are known
---@return integer bytes
---@return boolean is_estimate
function map_memory.of(fd, about, entries)
  if is_measured() then
    return reported(fd), false
  end
  return by_layout(about, entries or about.max_entries) or reported(fd), true
end

return map_memory
