/*
 * A timeline refers to a stack and its cause by a hash of their text. Unlike an id, that stays the same when
 * the samples are saved, merged or filtered. Recordings store it, so it must never change.
 */
#ifndef BS_TIMELINE_FINGERPRINT_H
#define BS_TIMELINE_FINGERPRINT_H

#include "core/profile/sample_table.h"

/* Bytes beyond ASCII are left out, because saving a text repairs its UTF-8. `text` may be NULL. */
uint64_t bs_fingerprint_text(const char *text);

/* Of the names of its frames. */
uint64_t bs_fingerprint_stack(const struct bs_sample_table *table, uint32_t stack);

/* The same for every stack of the table, by id; or NULL. The caller frees it. */
uint64_t *bs_fingerprint_stacks(const struct bs_sample_table *table);

/* `stack` is what those give, and `cause` a string of the table. The result is never 0. */
uint64_t bs_fingerprint(const struct bs_sample_table *table, uint64_t stack, uint32_t cause);

#endif
