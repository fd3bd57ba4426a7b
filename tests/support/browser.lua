-- Headless Chromium, driven through ChromeDriver with real mouse and key events.

local bs = require "bpfscript"
local support = require "tests.support"

local browser = {}

-- WebDriver's codes for keys without a character.
browser.KEYS = {
  backspace = "\238\128\131",
  tab = "\238\128\132",
  enter = "\238\128\135",
  escape = "\238\128\140",
  left = "\238\128\146",
  up = "\238\128\147",
  right = "\238\128\148",
  down = "\238\128\149",
}

local FLAGS = {
  "--headless",
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--window-size=1280,1000",
}

local Browser = {}
Browser.__index = Browser
browser.methods = Browser

function Browser:call(method, path, body)
  local words = { "curl", "-sS", "--noproxy", "*", "--max-time", "300", "-X", method, self.address .. path }
  if body then
    words[#words + 1], words[#words + 2] = "--data-binary", bs.json.encode(body)
  end
  local value = assert(bs.json.decode(support.must(words))).value
  assert(type(value) ~= "table" or not value.error, type(value) == "table" and value.message)
  return value
end

function Browser:open(path)
  self:call("POST", "/url", { url = "file://" .. path })
  self:settle()
end

-- WebDriver's commands take an object, even where they have no parameters.
local NOTHING = bs.json.literal "{}"

function Browser:reload()
  self:value "window.isOld = true"
  self:call("POST", "/refresh", NOTHING)
  self:await("!window.isOld", "the page to load again")
  self:settle()
end

-- ChromeDriver does not wait for a step that stays within a page.
local function step_through_history(self, command)
  local start = self:value "location.href"
  -- The step starts from the browser's record of the history, which learns of the page's entries later.
  support.eventually(function()
    local history = self:devtools "Page.getNavigationHistory"
    return history.entries[history.currentIndex + 1].url == start
  end, "the history to have " .. start)
  self:call("POST", command, NOTHING)
  self:await("location.href !== arguments[0]", "another address", start)
  self:settle()
end

function Browser:back()
  step_through_history(self, "/back")
end

function Browser:forward()
  step_through_history(self, "/forward")
end

-- Waits until a JavaScript expression is true.
function Browser:await(expression, what, ...)
  local arguments = { ... }
  support.eventually(function()
    return self:value(expression, unpack(arguments))
  end, what)
end

-- Waits until the page is loaded, has had the events that are on their way, and has been painted.
function Browser:settle()
  self:await("document.readyState === 'complete'", "the page to load")
  self:value "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
end

function Browser:devtools(command, parameters)
  return self:call("POST", "/goog/cdp/execute", { cmd = command, params = parameters or NOTHING })
end

-- Without a width, it goes back to the window's size. A window itself cannot be as narrow as a phone.
function Browser:resize(width, height)
  if not (width or self.window_width) then
    return
  end
  local window_width = self.window_width or self:value "innerWidth"
  self.window_width = width and window_width
  if width then
    local metrics = { width = width, height = height or 844, deviceScaleFactor = 1, mobile = false }
    self:devtools("Emulation.setDeviceMetricsOverride", metrics)
  else
    self:devtools "Emulation.clearDeviceMetricsOverride"
  end
  -- A page that gets its new width late draws itself again, and loses its selection.
  self:await("innerWidth === arguments[0]", "the new width", width or window_width)
  self:settle()
end

function Browser:screenshot(path)
  support.write(path .. ".base64", self:call("GET", "/screenshot"))
  support.must { "sh", "-c", 'base64 -d "$0.base64" >"$0" && rm "$0.base64"', path }
end

-- The value of a JavaScript expression, in which `$` lists the elements that a selector finds.
function Browser:value(expression, ...)
  local script = "const $ = selector => [...document.querySelectorAll(selector)]; return " .. expression
  return self:call("POST", "/execute/sync", { script = script, args = { ... } })
end

-- The texts of the elements that a selector finds.
function Browser:texts(selector)
  return self:value("$(arguments[0]).map(found => found.textContent.trim())", selector)
end

-- The first element that the selector finds, or the first whose text starts so.
function Browser:element(selector, start)
  local find = "$(arguments[0]).find(found => found.textContent.trim().startsWith(arguments[1]))"
  return self:value(find, selector, start or "") or error(("no %s %s"):format(selector, start or ""))
end

function Browser:mouse(element, ...)
  local actions = { { type = "pointerMove", origin = element, x = 0, y = 0 }, ... }
  self:value("arguments[0].scrollIntoView({block: 'nearest'})", element)
  self:call("POST", "/actions", { actions = { { type = "pointer", id = "mouse", actions = actions } } })
end

function Browser:hover(selector, start)
  self:mouse(self:element(selector, start))
end

function Browser:click(selector, start)
  self:mouse(
    self:element(selector, start),
    { type = "pointerDown", button = 0 },
    { type = "pointerUp", button = 0 }
  )
end

function Browser:type(...)
  local actions = {}
  for key in table.concat({ ... }):gmatch "[^\128-\191][\128-\191]*" do
    actions[#actions + 1], actions[#actions + 2] =
      { type = "keyDown", value = key }, { type = "keyUp", value = key }
  end
  self:call("POST", "/actions", { actions = { { type = "key", id = "keys", actions = actions } } })
end

function Browser:prefer(scheme)
  local features = { { name = "prefers-color-scheme", value = scheme } }
  self:devtools("Emulation.setEmulatedMedia", { features = features })
end

-- What the page logged since the last call: exceptions, and requests that its policy refused.
function Browser:complaints()
  return self:call("POST", "/se/log", { type = "browser" })
end

function Browser:close()
  pcall(self.call, self, "DELETE", "")
  self.driver:close()
  os.remove(self.log)
end

-- One browser serves many specs, so the caller closes it.
function browser.start()
  local log = os.tmpname()
  local driver = bs.spawn({ "sh", "-c", 'exec chromedriver --port=0 >"$0" 2>&1', log }):start()
  local port = support.eventually(function()
    assert(not driver:wait(0), "chromedriver ended: " .. support.read(log))
    return support.read(log):match "started successfully on port (%d+)%."
  end, "chromedriver")
  local self = setmetatable({ address = "http://127.0.0.1:" .. port, driver = driver, log = log }, Browser)
  local flags = { unpack(FLAGS) }
  -- Chromium refuses to start its sandbox as root.
  flags[#flags + 1] = support.must { "id", "-u" } == "0\n" and "--no-sandbox" or nil
  local wanted = { ["goog:chromeOptions"] = { args = flags }, ["goog:loggingPrefs"] = { browser = "ALL" } }
  wanted.timeouts = { script = 120000 }
  local session = self:call("POST", "/session", { capabilities = { alwaysMatch = wanted } })
  self.address = self.address .. "/session/" .. session.sessionId
  return self
end

return browser
