/*
 * Remembers the names that BTF gives for loaded programs. The kernel hands out BTF only as a whole, which is
 * often hundreds of kilobytes, and a program's names never change.
 */
#ifndef BS_PROGRAM_NAMES_H
#define BS_PROGRAM_NAMES_H

#include "core/base/hash_table.h"
#include "core/bpf/program.h"

/* Zeroed is empty. It forgets unloaded programs as it grows. */
struct bs_program_names {
    struct bs_hash_table table;
    size_t kept; /* the entries that were left when it last did */
};

/* As an index: not a function of the program, but the kernel's function that it is meant for. */
#define BS_KERNEL_TARGET UINT32_MAX

/* As bs_program_function_name. The name holds until the next call. */
const char *bs_program_names_get(struct bs_program_names *names, const struct bs_program *program,
                                 uint32_t index, struct bs_btf_cache *cache);

void bs_program_names_free(struct bs_program_names *names);

#endif
