// build: -no-pie -fomit-frame-pointer -fno-optimize-sibling-calls -Wl,-z,now -g0
// -fno-asynchronous-unwind-tables -fno-unwind-tables
/* stack_shapes without any CFI of its own. */
#include "stack_shapes.c" /* NOLINT(bugprone-suspicious-include) */
