/*
 * What modules have said of the instructions that were looked up in them. The key is a module's version and
 * an offset in its file, so all processes share an entry, and that of a module that has gone is never found
 * again.
 */
#ifndef BS_CODE_CACHE_H
#define BS_CODE_CACHE_H

#include "core/base/id_set.h"
#include "core/symbols/modules.h"

/* A bs_source, as a list. */
struct bs_cached_position {
    struct bs_position position;
    uint64_t caller; /* an id, or 0 */
};

/* As struct bs_code, in half a cache line. */
struct bs_cached_code {
    uint64_t version : 40; /* 0 in an empty slot */
    uint64_t place_in_function : 24;
    uint64_t offset : 41, source : 20, is_entry : 1, is_stub : 1;
    uint64_t is_signal_return : 1; /* arm64's, which has no rule */
    const char *name;
    const struct bs_rule *rule;
};

/*
 * Its size follows the entries of the modules that are left, up to some 8 MB and 5 MB for positions, and it
 * starts afresh when that is full. A zeroed value is empty.
 */
struct bs_code_cache {
    struct bs_cached_code *slots;
    size_t capacity, count;
    struct bs_hash_table rules; /* of struct bs_rule, which many addresses have in common */
    struct bs_id_set positions; /* of struct bs_cached_position; `source` is an id */
    struct bs_cached_code unkept;
    const char *omission; /* of the latest look-up in a module, until the caller clears it */
};

/* Never NULL. It and what it points to hold until the next call. */
const struct bs_cached_code *bs_code_cache_find(struct bs_code_cache *cache, struct bs_module *module,
                                                uint64_t file_offset);
void bs_code_cache_free(struct bs_code_cache *cache);

#endif
