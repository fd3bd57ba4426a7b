/* Numbers the strings, mappings, functions and locations of a recording that is being written, and writes
 * each once. */
#ifndef BS_PPROF_IDS_H
#define BS_PPROF_IDS_H

#include <protobuf-c/protobuf-c.h>

#include "core/profile/table_copy.h"
#include "core/system/files.h"

struct bs_pprof_counts {
    uint64_t strings, mappings, functions, locations;
};

/* A zeroed value is ready for bs_pprof_ids_begin. */
struct bs_pprof_ids {
    struct bs_sample_table *known; /* has no stacks or samples */
    struct bs_id_set functions;
    struct bs_id_set chains;    /* as stacks: a frame of `known`, and the chain that it was inlined into */
    struct bs_id_set locations; /* the chains that samples have */
    uint32_t *plain_locations;  /* by the table's frames that are not inlined; 0 until one is used */
    struct bs_pprof_counts forgotten; /* the ids of the file are those of `known`, plus these */
    struct bs_pprof_counts written;   /* of `known` */
    struct bs_table_copy copy;        /* from the table that is being written; `failed` if memory ran out */
};

/* Turns to another table. It forgets what it has written if that has grown large. */
int bs_pprof_ids_begin(struct bs_pprof_ids *ids, const struct bs_sample_table *table, struct bs_error *error);
int bs_pprof_ids_end(struct bs_pprof_ids *ids, struct bs_error *error);
void bs_pprof_ids_free(struct bs_pprof_ids *ids);

/* These are for use between the beginning and the end. */
int64_t bs_pprof_text_index(struct bs_pprof_ids *ids, const char *text);
int64_t bs_pprof_bytes_index(struct bs_pprof_ids *ids, const char *bytes, size_t size);
int64_t bs_pprof_string_index(struct bs_pprof_ids *ids, uint32_t string);

/* The location of the first of `count` frames, which are innermost first. It may take in those that follow.
 */
uint64_t bs_pprof_find_location(struct bs_pprof_ids *ids, const uint32_t *frames, size_t count,
                                size_t *taken);

/* The same, and quick for most frames. */
static inline uint64_t bs_pprof_location_id(struct bs_pprof_ids *ids, const uint32_t *frames, size_t count,
                                            size_t *taken)
{
    uint32_t known = ids->plain_locations[*frames];
    *taken = 1;
    return known ? ids->forgotten.locations + known : bs_pprof_find_location(ids, frames, count, taken);
}

/* Appends the fields of a Profile that define the ids that are new. */
int bs_pprof_write_new_ids(struct bs_pprof_ids *ids, bs_bytes *output, struct bs_error *error);

/* Appends a message as a field with that tag, or as it is if the tag is 0. */
int bs_pprof_put_message(bs_bytes *output, uint32_t tag, const ProtobufCMessage *message,
                         struct bs_error *error);

#endif
