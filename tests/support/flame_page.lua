-- A browser that knows the page of a flame graph.

local browser = require "tests.support.browser"
local support = require "tests.support"

local flame_page = {}

local BOX, ROW_PIXELS = "#graph div", 19

local FlamePage = setmetatable({}, { __index = browser.methods })
FlamePage.__index = FlamePage

function FlamePage:start()
  for name, value in pairs(browser.start()) do
    self[name] = value
  end
  return self
end

function FlamePage.save(_, value, ending)
  local path = support.folder() .. "/graph." .. (ending or "html")
  value:save(path)
  return path
end

-- `hash` is a view as the address has it, with or without the "#".
function FlamePage:show(value, hash)
  self:open(self:save(value) .. (hash and "#" .. hash:gsub("^#", "") or ""))
end

function FlamePage:text(selector)
  return self:texts(selector)[1]
end

-- The percentage of the graph's width that the first box of that name takes on the screen.
function FlamePage:width(name)
  local share = "arguments[0].getBoundingClientRect().width / $('#graph')[0].clientWidth"
  return math.floor(self:value(share, self:element(BOX, name)) * 100 + 0.5)
end

-- The names in a row of the graph. The root's is 0.
function FlamePage:row(number)
  return self:texts(("%s[style*='top: %dpx']"):format(BOX, number * ROW_PIXELS))
end

function FlamePage:colour(selector, start)
  return self:value("getComputedStyle(arguments[0]).backgroundColor", self:element(selector, start))
end

-- It has no browser until `start`, so specs can be given it before any of them runs.
function flame_page.new()
  return setmetatable({}, FlamePage)
end

return flame_page
