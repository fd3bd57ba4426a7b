-- The context of a test run: what each type of program takes, and its fields by name.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local test_run = require "bpfscript.core.test_run"

local test_context = {}

---@class bs.ContextKind
---@field struct? string  the kernel's type, unless the program declares its own
---@field shape? core.DataType  in place of that
---@field settable? string  the fields that the kernel lets a test set, in words
---@field default? string  the bytes for a type that takes no packet
---@field default_fields? table  the same by name
---@field is_in_place? boolean  the kernel refuses a second buffer for it

local ARGUMENTS = 12
local ZERO_ARGUMENTS = ("\0"):rep(ARGUMENTS * 8)
local ARGUMENT_LIST =
  { kind = "array", size = #ZERO_ARGUMENTS, count = ARGUMENTS, element = { kind = "integer", size = 8 } }

local SOCKET_BUFFER = {
  struct = "__sk_buff",
  settable = "mark, priority, cb, tstamp, hwtstamp, wire_len, gso_segs, gso_size, ingress_ifindex "
    .. "and the ifindex of an interface",
}

---The types that the kernel can test-run.
---@type table<string, bs.ContextKind>
test_context.RUNNABLE = {
  xdp = {
    struct = "xdp_md",
    settable = "data, and the ingress_ifindex and rx_queue_index of a queue that is ready for XDP, "
      .. "and nothing before Linux 5.15",
  },
  sched_cls = SOCKET_BUFFER,
  sched_act = SOCKET_BUFFER,
  socket_filter = SOCKET_BUFFER,
  cgroup_skb = SOCKET_BUFFER,
  lwt_in = SOCKET_BUFFER,
  lwt_out = SOCKET_BUFFER,
  lwt_xmit = SOCKET_BUFFER,
  lwt_seg6local = SOCKET_BUFFER,
  flow_dissector = { struct = "bpf_flow_keys", settable = "flags" },
  netfilter = { struct = "nf_hook_state", settable = "hook and pf" },
  raw_tracepoint = {
    shape = {
      kind = "struct",
      size = #ZERO_ARGUMENTS,
      members = { { name = "args", bit_offset = 0, type = ARGUMENT_LIST } },
    },
    default = ZERO_ARGUMENTS,
    is_in_place = true,
  },
  syscall = { default = ZERO_ARGUMENTS, is_in_place = true },
  sk_lookup = {
    struct = "bpf_sk_lookup",
    settable = "family, protocol, and the local and remote addresses and ports",
    -- No cookie, AF_INET, IPPROTO_TCP.
    default = ("\0"):rep(8) .. "\2\0\0\0\6\0\0\0",
    default_fields = { family = 2, protocol = 6 },
  },
}

---Reading the kernel's BTF takes many milliseconds.
---@type table<string, bs.Codec>
local kernel_codecs = {}

---@param source string|integer  a struct of the kernel, or the id of a program
---@return bs.Codec
local function codec_from_btf(source)
  local types, id = test_run.context_types(source)
  local function type_of(each)
    return types:type(each)
  end
  return errors.finally(function()
    return require("bpfscript.bpf.btf_values").codec(type_of(id), type_of, "context")
  end, function()
    types:close()
  end)
end

---@param target bs.TestTarget
---@return bs.Codec
function test_context.codec(target)
  local kind = test_context.RUNNABLE[target.type]
  if not kind then
    errors.raise("unsupported", ("the context of %s programs has no fields to set"):format(target.type))
  elseif kind.shape then
    return require("bpfscript.bpf.btf_values").codec(kind.shape, nil, "context")
  elseif not kind.struct then
    return codec_from_btf(target.id)
  end
  kernel_codecs[kind.struct] = kernel_codecs[kind.struct] or codec_from_btf(kind.struct)
  return kernel_codecs[kind.struct]
end

---@param target bs.TestTarget
---@param given string|table|nil  bytes, or fields by name
---@param packet? string  that goes with it
---@return string? bytes
function test_context.encode(target, given, packet)
  local kind = test_context.RUNNABLE[target.type] or {}
  if type(given) ~= "table" then
    return given or kind.default
  end
  local fields = lists.copy(kind.default_fields or {})
  if target.type == "xdp" then
    -- The kernel refuses a context that does not tell where its packet ends.
    fields.data_end = #packet
  end
  for name, value in pairs(given) do
    fields[name] = value
  end
  return errors.misuse_as_bad_data(test_context.codec(target).encode, fields)
end

---@param target bs.TestTarget
---@return string  for a run that the kernel refused
function test_context.hint(target)
  local settable = (test_context.RUNNABLE[target.type] or {}).settable
  return "its context may be wrong" .. (settable and ": the kernel lets a test set only " .. settable or "")
end

return test_context
