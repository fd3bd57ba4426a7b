-- For `luarocks make` in a checkout. The C libraries that it needs are under [build] in tests/packages.
rockspec_format = "3.0"
package = "bpfscript"
version = "scm-1"
source = { url = "." }
description = {
  summary = "Measure BPF programs, processes and waits, from the shell or from Lua",
  detailed = "The module needs LuaJIT. The command has its own.",
}
supported_platforms = { "linux" }
dependencies = { "lua == 5.1" }
build = {
  type = "make",
  build_variables = { CFLAGS = "$(CFLAGS)" },
  install_pass = false,
  install = { bin = { "build/bpfscript" }, lib = { bpfscript = "build/bpfscript.so" } },
  copy_directories = { "docs", "examples" },
}
