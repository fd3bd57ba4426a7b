#include "core/bpf/cell_reader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/hash_table.h"
#include "core/system/kernel_error.h"

enum {
    BATCH = 256
};

struct bs_cell_reader {
    struct bs_cell_map map;
    struct bs_hash_table seen; /* each key, with its counters as of the last read */
    uint32_t cursor, count, next;
    bool has_begun, is_last_batch;
    char batch[]; /* the keys, and then the values */
};

struct bs_cell_reader *bs_cell_reader_open(struct bs_cell_map map, struct bs_error *error)
{
    struct bs_cell_reader *reader =
        calloc(1, sizeof(*reader) + (size_t)BATCH * (map.key_bytes + map.value_bytes));
    if (!reader) {
        bs_fail_memory(error);
        return NULL;
    }
    reader->map = map;
    return reader;
}

void bs_cell_reader_close(struct bs_cell_reader *reader)
{
    if (reader)
        bs_hash_table_free(&reader->seen);
    free(reader);
}

static char *values_of(struct bs_cell_reader *reader)
{
    return reader->batch + (size_t)BATCH * reader->map.key_bytes;
}

static int read_batch(struct bs_cell_reader *reader, struct bs_error *error)
{
    uint32_t count = BATCH;
    int result = bpf_map_lookup_batch(reader->map.fd, reader->has_begun ? &reader->cursor : NULL,
                                      &reader->cursor, reader->batch, values_of(reader), &count, NULL);
    if (result < 0 && result != -ENOENT)
        return bs_fail_kernel(error, result, BS_NEEDS_BPF, "cannot read the probes' sums");
    reader->has_begun = true;
    reader->is_last_batch = result == -ENOENT;
    reader->count = count;
    reader->next = 0;
    return 0;
}

/* Returns whether the cell has gained anything, or -1. */
static int take_gains(struct bs_cell_reader *reader, const void *key, void *cell, struct bs_error *error)
{
    char *entry =
        bs_hash_table_add(&reader->seen, key, reader->map.key_bytes, reader->map.counter_bytes, SIZE_MAX);
    if (!entry)
        return bs_fail_memory(error);
    __u64 *before = (__u64 *)(entry + reader->map.key_bytes), *counters = cell;
    bool is_idle = memcmp(before, counters, reader->map.counter_bytes) == 0;
    bool is_permanent = reader->map.is_permanent && reader->map.is_permanent(key);
    bool is_deleted = is_idle && !is_permanent && reader->seen.count > reader->map.capacity / 2 &&
                      bpf_map_lookup_and_delete_elem(reader->map.fd, key, cell) == 0;
    bool has_gained = false;
    for (size_t i = 0; i < reader->map.counter_bytes / sizeof(*counters); i++) {
        counters[i] -= before[i];
        before[i] += counters[i];
        has_gained |= counters[i] != 0;
    }
    if (is_deleted)
        bs_hash_table_remove(&reader->seen, entry, reader->map.key_bytes + reader->map.counter_bytes);
    return has_gained;
}

int bs_cell_reader_next(struct bs_cell_reader *reader, void *key, void *cell, struct bs_error *error)
{
    while (reader->next < reader->count || !reader->is_last_batch) {
        if (reader->next == reader->count) {
            if (read_batch(reader, error) < 0)
                return -1;
            continue;
        }
        size_t index = reader->next++;
        memcpy(key, reader->batch + index * reader->map.key_bytes, reader->map.key_bytes);
        memcpy(cell, values_of(reader) + index * reader->map.value_bytes, reader->map.value_bytes);
        int result = take_gains(reader, key, cell, error);
        if (result != 0)
            return result;
    }
    reader->has_begun = reader->is_last_batch = false;
    return 0;
}
