/* Loaded BPF programs, by id. One that goes away during a call is BS_NOT_FOUND. */
#ifndef BS_PROGRAM_H
#define BS_PROGRAM_H

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/array.h"

enum {
    BS_MAX_PROGRAM_MAPS = 64,        /* the verifier's limit */
    BS_MAX_PROGRAM_FUNCTIONS = 256,  /* likewise */
    BS_MAX_VERIFIED_INSNS = 1000000, /* likewise */
    BS_MAX_FUNCTION_NAME = 512,
};

typedef BS_ARRAY(uint32_t) bs_ids;

struct bs_program {
    struct bpf_prog_info info;
    uint32_t info_size; /* as much of `info` as this kernel knows */
    uint32_t map_ids[BS_MAX_PROGRAM_MAPS];
    struct bpf_func_info functions[BS_MAX_PROGRAM_FUNCTIONS]; /* the entry function first; none without BTF */
};

/* Whether this kernel has a field of bpf_prog_info, by a program that it has described. */
#define BS_KERNEL_TELLS(program, field) ((program)->info_size > offsetof(struct bpf_prog_info, field))

/* Remembers the last BTF object, which neighbouring programs often share. Zeroed is empty. */
struct bs_btf_cache {
    struct btf *btf;
    uint32_t id;
    struct btf *kernel;
};

/* Appends every id that `next`, such as bpf_prog_get_next_id, gives. */
int bs_list_ids(int (*next)(uint32_t, uint32_t *), bs_ids *ids, struct bs_error *error);

/* Appends the ids above `after`. */
int bs_program_ids(uint32_t after, bs_ids *ids, struct bs_error *error);

/* The id of the program behind a descriptor, or -1. */
int64_t bs_program_id(int fd, struct bs_error *error);

/* Returns a descriptor, which keeps the program loaded. */
int bs_program_open(uint32_t id, struct bs_error *error);

int bs_program_describe(uint32_t id, struct bs_program *program, struct bs_error *error);

/* The full name of a function; it holds until the cache is next used. NULL if BTF does not tell. */
const char *bs_program_function_name(const struct bs_program *program, uint32_t index,
                                     struct bs_btf_cache *cache);

/* Whether it may have a bpf_timer or bpf_wq callback. It errs towards yes. */
bool bs_program_may_have_callbacks(const struct bs_program *program, struct bs_btf_cache *cache);

/* The name of the kernel function that a tracing program is meant for, or NULL. */
const char *bs_program_kernel_target(const struct bs_program *program, struct bs_btf_cache *cache);

/* The BTF that has a type of the kernel, or of the module whose BTF is `object_id`; or NULL. */
const struct btf *bs_kernel_btf(uint32_t object_id, uint32_t type_id, struct bs_btf_cache *cache);

/* The name of such a type, or NULL. */
const char *bs_kernel_function_name(uint32_t object_id, uint32_t type_id, struct bs_btf_cache *cache);

void bs_btf_cache_clear(struct bs_btf_cache *cache);

/*
 * Whether a subprogram may make a tail call, itself or through another. It errs towards yes, as when the
 * kernel hides the instructions. Returns 1, 0 or -1.
 */
int bs_program_may_tail_call(const struct bs_program *program, uint32_t index, struct bs_error *error);

/* The id in a field of the fdinfo of what is pinned at `path`, or 0 if it has no such field. */
int bs_pinned_id(const char *path, uint32_t flags, const char *field, uint32_t *id, struct bs_error *error);

/* The program that is pinned at `path`, or the one behind a pinned link. */
int bs_program_pinned(const char *path, uint32_t *id, struct bs_error *error);

/* NULL for a type that libbpf does not know. */
const char *bs_program_type_name(uint32_t type);

#endif
