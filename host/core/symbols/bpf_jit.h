/* A copy of what the kernel tells about a BPF program's machine code. It does not keep the program loaded. */
#ifndef BS_BPF_JIT_H
#define BS_BPF_JIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"
#include "core/base/hash_table.h"

struct bs_bpf_jit_function {
    const char *name;
    uint64_t address; /* 0 where the kernel hides it */
    uint32_t size;
    const uint8_t *code; /* or NULL */
};

/* The code from `address` to the next line's, or to the end of its function. */
struct bs_bpf_jit_line {
    uint64_t address;
    const char *file, *text;
    uint32_t number;
};

struct bs_bpf_jit {
    uint32_t id;
    const char *name;
    uint64_t load_time; /* when its load began, by the kernel's CLOCK_BOOTTIME */
    bool has_btf;
    struct bs_bpf_jit_function *functions; /* the entry first; none if the program is interpreted */
    size_t function_count;
    struct bs_bpf_jit_line *lines; /* by address; none without BTF or without addresses */
    size_t line_count;
    uint8_t *code;
    struct bs_hash_table strings;
};

/* Without `details` it is quick, and has no code, no lines and only the kernel's short name. */
struct bs_bpf_jit *bs_bpf_jit_read(uint32_t id, bool details, struct bs_error *error);
void bs_bpf_jit_free(struct bs_bpf_jit *jit); /* takes NULL */

/* Each gives NULL if there is none at the address. */
const struct bs_bpf_jit_function *bs_bpf_jit_function_at(const struct bs_bpf_jit *jit, uint64_t address);
const struct bs_bpf_jit_line *bs_bpf_jit_line_at(const struct bs_bpf_jit *jit,
                                                 const struct bs_bpf_jit_function *function,
                                                 uint64_t address);

/* Where the call goes that returns to `address`; 0 if that cannot be told. */
uint64_t bs_bpf_jit_callee(const struct bs_bpf_jit_function *function, uint64_t address);

#endif
