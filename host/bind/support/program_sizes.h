/* The sizes of a BPF program, as fields of its description in Lua. */
#ifndef BIND_PROGRAM_SIZES_H
#define BIND_PROGRAM_SIZES_H

#include "bind/support/bind.h"
#include "core/bpf/program.h"

/* For the table on top of the stack. `info_size` is as much of `info` as the kernel filled in. */
void bind_set_program_sizes(lua_State *L, const struct bpf_prog_info *info, uint32_t info_size);

#endif
