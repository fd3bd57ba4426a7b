/* This machine's instructions as text. */
#ifndef BS_DISASSEMBLY_H
#define BS_DISASSEMBLY_H

#include "core/base/array.h"
#include "core/symbols/bpf_jit.h"

struct bs_instruction {
    uint32_t offset; /* in its function; jumps within the function are written as offsets too */
    uint64_t callee; /* where a call goes, or 0 */
    char text[96];
};

typedef BS_ARRAY(struct bs_instruction) bs_instructions;

/* Appends the function's instructions. Bytes that are none become ".byte". */
int bs_disassemble(const struct bs_bpf_jit_function *function, bs_instructions *list, struct bs_error *error);

#endif
