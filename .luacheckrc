std = "luajit"
-- stylua aims at 110 columns and sometimes runs a little over.
max_line_length = 120
codes = true
self = false
files["tests"] = { std = "+busted" }
-- Stubs declare names and parameters without using them.
files["lua/types"] = { ignore = { "21.", "22.", "24." } }
