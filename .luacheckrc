std = "luajit"
max_line_length = 110
codes = true
self = false
files["tests"] = { std = "+busted" }
