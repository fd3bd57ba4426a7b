/*
 * Remembers the names that BTF gives for loaded programs. The kernel hands out BTF only as a whole, which is
 * often hundreds of kilobytes, and a program's names never change.
 */
#ifndef BS_PROGRAM_NAMES_H
#define BS_PROGRAM_NAMES_H

#include "core/bpf/program.h"

enum {
    BS_NAME_SETS = 2048,
    BS_NAMES_IN_SET = 4,
};

struct bs_known_name {
    uint32_t program, index;
    uint64_t load_time; /* ids start over after 2^31 loads */
    uint64_t last_use;
    char text[104];
};

/* Zeroed is empty. Its size is fixed, so the names of programs that come and go only push out older ones. */
struct bs_program_names {
    struct bs_known_name sets[BS_NAME_SETS][BS_NAMES_IN_SET];
    uint64_t uses;
};

/* As an index: not a function of the program, but the kernel's function that it is meant for. */
#define BS_KERNEL_TARGET UINT32_MAX

/* As bs_program_function_name. The name holds until the next call. */
const char *bs_program_names_get(struct bs_program_names *names, const struct bs_program *program,
                                 uint32_t index, struct bs_btf_cache *cache);

#endif
