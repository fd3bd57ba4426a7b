-- The packets of test runs: a default one, and those of pcap files.

local compression = require "bpfscript.util.compression"
local core = require "bpfscript.core.test_run"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"

local packets = {}

packets.MOST = 100000
local MOST_BYTES = 2 ^ 28
local LONGEST = 2 ^ 16 + 14

local ADDRESSES = "\2\0\0\0\0\2\2\0\0\0\0\1"

---An Ethernet frame of 64 bytes, with an empty UDP datagram from 192.0.2.1 to 192.0.2.2.
packets.DEFAULT = ADDRESSES
  .. "\8\0\69\0\0\50\0\0\0\0\64\17\246\183\192\0\2\1\192\0\2\2"
  .. "\48\57\0\9\0\30\0\0"
  .. ("\0"):rep(22)

local CAPTURE_MAGIC = lists.set {
  "\212\195\178\161",
  "\161\178\195\212",
  "\77\60\178\161",
  "\161\178\60\77",
  "\52\205\178\161",
  "\161\178\205\52",
  "\10\13\13\10",
}

---@param bytes string
---@return string
local function from_ip(bytes)
  return ADDRESSES .. (bit.rshift(bytes:byte(1) or 0, 4) == 6 and "\134\221" or "\8\0") .. bytes
end

-- The kernel wants Ethernet frames. `tcpdump -i any` and tunnels give other headers.
local AS_ETHERNET = {
  EN10MB = tostring,
  LINUX_SLL = function(bytes)
    return ADDRESSES .. bytes:sub(15)
  end,
  LINUX_SLL2 = function(bytes)
    return ADDRESSES .. bytes:sub(1, 2) .. bytes:sub(21)
  end,
  NULL = function(bytes)
    return from_ip(bytes:sub(5))
  end,
  RAW = from_ip,
  IPV4 = from_ip,
  IPV6 = from_ip,
}

---@class bs.Packets
---@field [integer] string
---@field notes string[]

---@param content string
---@param path string
---@return bs.Packets
local function from_capture(content, path)
  local link_type, records = core.read_capture(content, path, packets.MOST + 1)
  local convert = AS_ETHERNET[link_type]
  local found = { notes = {} }
  local truncated, bytes = 0, 0
  if not convert then
    local message = ("%s holds %s frames, which are not Ethernet or IP"):format(path, link_type)
    errors.raise("unsupported", message)
  elseif not records[1] then
    errors.raise("bad_data", path .. " holds no packets")
  end
  for index, record in ipairs(records) do
    local missing = math.max(0, math.min(record.length, LONGEST) - #record.bytes)
    if missing > 0 then
      truncated = truncated + 1
    end
    found[index] = convert(record.bytes) .. ("\0"):rep(missing)
    bytes = bytes + #found[index]
    if index > packets.MOST or bytes > MOST_BYTES then
      local message = ("%s holds more than %s packets or 256 MiB"):format(path, text.number(packets.MOST))
      errors.raise("limit", message, "take its start with tcpdump -r FILE -c COUNT -w SHORTER")
    end
  end
  if truncated > 0 then
    found.notes[1] = ("%s has only the start of %s; the rest is zeros here"):format(
      path,
      text.plural(truncated, "packet")
    )
  end
  return found
end

---@param path string  a pcap or pcapng file, or the bytes of one frame
---@return bs.Packets
function packets.read(path)
  local content = assert(files.read(path, MOST_BYTES))
  if CAPTURE_MAGIC[content:sub(1, 4)] then
    return from_capture(content, path)
  elseif content == "" then
    errors.raise("bad_data", path .. " is empty")
  elseif compression.of(content) then
    local message = "%s is compressed or archived, by %s"
    errors.raise("bad_data", message:format(path, compression.of(content)), "unpack it first")
  end
  local unmarked = content:sub(1, 4096):gsub("^\239\187\191", "")
  local is_wide = unmarked:find "^\255\254[\t-~]%z[\t-~]%z" or unmarked:find "^\254\255%z[\t-~]%z[\t-~]"
  if is_wide or not unmarked:find "[^%s -~]" then
    errors.raise("bad_data", path .. " is text, not a packet", "xxd -r -p turns hexadecimal into bytes")
  elseif (path:lower() .. "."):find "%.p?capn?g?%d*%.[^/]*$" then
    -- Some compressors leave no signature, and there are other formats of capture.
    local hint = "unpack or convert it; a file that holds one frame needs another name"
    errors.raise("bad_data", path .. " is named like a capture, but is not pcap or pcapng", hint)
  elseif #content > LONGEST then
    errors.raise("bad_data", path .. " is not a pcap, and is too long to be one packet")
  end
  return { content, notes = {} }
end

return packets
