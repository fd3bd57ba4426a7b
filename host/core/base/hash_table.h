/*
 * A hash table. Its keys are byte strings, and it keeps one copy of each, so it also interns:
 * equal keys have equal addresses. An entry is its key, followed by bytes that are the caller's. So a struct
 * that begins with its key can be an entry. Padding inside a key is compared too.
 */
#ifndef BS_HASH_TABLE_H
#define BS_HASH_TABLE_H

#include <stddef.h>
#include <stdint.h>

/* A zeroed value is an empty table. */
struct bs_hash_table {
    struct bs_hash_entry **slots;
    size_t capacity, count;
    size_t bytes; /* all that it has allocated */
};

uint32_t bs_hash_bytes(const char *bytes, size_t size);

/* NULL if the key is not there. */
void *bs_hash_table_find(const struct bs_hash_table *table, const void *key, size_t size);

/*
 * Finds the entry of `key`, or adds one with `extra` zeroed bytes after the key. An entry is aligned for any
 * integer and never moves. NULL if a new one would take more than `room` bytes, or memory is out.
 */
void *bs_hash_table_add(struct bs_hash_table *table, const void *key, size_t size, size_t extra, size_t room);

/* Frees an entry of this table. `entry_size` is the `size` and `extra` that it was added with, together. */
void bs_hash_table_remove(struct bs_hash_table *table, void *entry, size_t entry_size);

void bs_hash_table_free(struct bs_hash_table *table);

/*
 * Runs a statement for each entry, in no particular order. The statement may remove entries that it has been
 * given, and must not add any.
 */
#define BS_HASH_TABLE_FOR_EACH(table, entry)                                                                 \
    for (struct bs_hash_cursor cursor_ = bs_hash_table_begin(table);                                         \
         ((entry) = bs_hash_table_next(table, &cursor_));)

struct bs_hash_cursor {
    size_t slot, left;
};

struct bs_hash_cursor bs_hash_table_begin(const struct bs_hash_table *table);
void *bs_hash_table_next(const struct bs_hash_table *table, struct bs_hash_cursor *cursor);

#endif
