std = "luajit"
max_line_length = 110
codes = true
self = false
files["tests"] = { std = "+busted" }
-- Stubs declare names and parameters without using them.
files["lua/types"] = { ignore = { "21.", "22.", "24." } }
