-- Recognises compressed files and archives by their first bytes.

local compression = {}

-- Plain bytes, not patterns.
local SIGNATURES = {
  { "gzip", "\31\139\8" },
  { "zstd", "\40\181\47\253" },
  -- pzstd starts with a skippable frame.
  { "zstd", "\80\42\77\24" },
  { "xz", "\253\55zXZ\0" },
  { "lzma", "\93\0\0" },
  { "lz4", "\4\34\77\24" },
  { "lz4", "\2\33\76\24" },
  { "lzip", "LZIP\1" },
  { "lzop", "\137LZO\0" },
  { "compress", "\31\157\144" },
  { "zip", "PK\3\4" },
  { "7-Zip", "7z\188\175\39\28" },
}

---@param content string
---@return string? tool  that packed it
function compression.of(content)
  for _, entry in ipairs(SIGNATURES) do
    local tool, signature = entry[1], entry[2]
    if content:sub(1, #signature) == signature then
      return tool
    end
  end
  if content:find "^BZh%d1AY&SY" then
    return "bzip2"
  elseif content:sub(258, 265):find "^ustar[%z ][0 ][0%z]" then
    return "tar"
  end
end

return compression
