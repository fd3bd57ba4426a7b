/*
 * Reads and writes the entries of any map. A key has the map's key_size, and a value its entry_size. A value
 * that has a spin lock is copied under that lock.
 */
#ifndef BS_MAP_ENTRIES_H
#define BS_MAP_ENTRIES_H

#include "core/bpf/kernel_maps.h"

/* These two return 1, or 0 where there is no such key. */
int bs_map_get(const struct bs_map *map, const void *key, void *value, struct bs_error *error);
int bs_map_delete(const struct bs_map *map, const void *key, struct bs_error *error);

int bs_map_set(const struct bs_map *map, const void *key, const void *value, struct bs_error *error);

/* Writes some bytes of an array's first value, and leaves the rest. Returns 0 if the map does not allow that.
 */
int bs_map_set_part(const struct bs_map *map, size_t offset, const void *bytes, size_t size,
                    struct bs_error *error);

struct bs_map_batch {
    void *keys, *values; /* with room for `room` of each */
    uint32_t room;
    uint32_t count; /* out */
    void *cursor;   /* in and out: where to go on, in bs_map_cursor_size bytes */
    bool is_first;  /* the cursor holds nothing yet */
    bool is_last;   /* out */
};

size_t bs_map_cursor_size(const struct bs_map *map);

/*
 * One system call, which never repeats a key. A count of 0 before the last batch means that the next bucket
 * needs more room. It is BS_UNSUPPORTED for all but arrays and hash tables, and for some on older kernels.
 */
int bs_map_read_batch(const struct bs_map *map, struct bs_map_batch *batch, struct bs_error *error);

/*
 * Visits up to `room` keys one by one. The kernel starts over after a key that has just been deleted. Without
 * `values`, no entry is looked up.
 */
int bs_map_read_each(const struct bs_map *map, struct bs_map_batch *batch, struct bs_error *error);

#endif
