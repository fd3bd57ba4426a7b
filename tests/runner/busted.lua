-- busted's own command may run under another Lua, and lies in different places on different systems.
require "busted.runner" { standalone = false }
