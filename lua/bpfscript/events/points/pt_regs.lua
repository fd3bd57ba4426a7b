-- Where the kernel's struct pt_regs keeps each register, and which registers functions are called with.

local pt_regs = {}

pt_regs.IS_X86 = jit.arch == "x64"

---@type table<string, integer>  by every name that an assembler has for a register or its low part
pt_regs.offsets = {}

---@type table<string, integer>  in bytes
pt_regs.widths = {}

---@type table<integer, string>
pt_regs.by_dwarf_number = {}

---@param offset integer
---@param names string[]  of its 8, 4, 2 and 1 bytes
local function define(offset, names)
  for position, name in ipairs(names) do
    pt_regs.offsets[name], pt_regs.widths[name] = offset, 16 / 2 ^ position
  end
end

---@param text string
---@return string[]
local function words(text)
  local list = {}
  for word in text:gmatch "%S+" do
    list[#list + 1] = word
  end
  return list
end

if pt_regs.IS_X86 then
  for position, name in ipairs(words "r15 r14 r13 r12 bp bx r11 r10 r9 r8 ax cx dx si di - ip - - sp") do
    if name:find "%d" then
      define(8 * (position - 1), { name, name .. "d", name .. "w", name .. "b" })
    elseif name ~= "-" then
      define(8 * (position - 1), { "r" .. name, "e" .. name, name, name:gsub("x", "") .. "l" })
    end
  end
  for position, name in ipairs(words "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15") do
    pt_regs.by_dwarf_number[position - 1] = name
  end
  pt_regs.SP, pt_regs.RESULT = "rsp", "rax"
  pt_regs.C_ARGUMENTS = words "rdi rsi rdx rcx r8 r9"
  pt_regs.GO_ARGUMENTS = words "rax rbx rcx rdi rsi r8 r9 r10 r11"
else
  for number = 0, 30 do
    define(8 * number, { "x" .. number, "w" .. number })
    pt_regs.by_dwarf_number[number] = "x" .. number
  end
  define(8 * 31, { "sp" })
  pt_regs.SP, pt_regs.RESULT = "sp", "x0"
  pt_regs.C_ARGUMENTS = words "x0 x1 x2 x3 x4 x5 x6 x7"
  pt_regs.GO_ARGUMENTS = words "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15"
end

-- What a call puts on the stack.
pt_regs.RETURN_ADDRESS_BYTES = pt_regs.IS_X86 and 8 or 0

return pt_regs
