-- Registers, signal frames and frame records differ on arm64, and this folder is what runs there.
setfenv(assert(loadfile "tests/kernel/unwinding_spec.lua"), getfenv(1))()
setfenv(assert(loadfile "tests/unit/cfi_spec.lua"), getfenv(1))()
