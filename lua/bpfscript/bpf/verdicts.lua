-- The names of the values that programs return, such as XDP_DROP.

local verdicts = {}

local TC = { [-1] = "TC_ACT_UNSPEC", [0] = "TC_ACT_OK" }
for value, name in ipairs { "RECLASSIFY", "SHOT", "PIPE", "STOLEN", "QUEUED", "REPEAT", "REDIRECT", "TRAP" } do
  TC[value] = "TC_ACT_" .. name
end
local SOCKET = { [0] = "SK_DROP", "SK_PASS" }
local ROUTE = { [0] = "BPF_OK", [2] = "BPF_DROP", [7] = "BPF_REDIRECT" }

local NAMES = {
  xdp = { [0] = "XDP_ABORTED", "XDP_DROP", "XDP_PASS", "XDP_TX", "XDP_REDIRECT" },
  sched_cls = TC,
  sched_act = TC,
  sk_skb = SOCKET,
  sk_msg = SOCKET,
  sk_lookup = SOCKET,
  sk_reuseport = SOCKET,
  lwt_in = ROUTE,
  lwt_out = ROUTE,
  lwt_xmit = ROUTE,
  flow_dissector = ROUTE,
  netfilter = { [0] = "NF_DROP", "NF_ACCEPT" },
}

---@param program_type string?
---@param value integer
---@return string  such as "XDP_DROP"; the number where it has no name
function verdicts.name(program_type, value)
  return (NAMES[program_type] or {})[value] or ("%d"):format(value)
end

return verdicts
