/*
 * The samples of a profile, in a compact form. Strings, mappings, frames, stacks and labels are interned and
 * known by ids, where 0 stands for none. Stacks share their prefixes: a stack is its innermost frame and the
 * stack of that frame's caller.
 *
 * A table holds no pointers between its parts, so a finished one can be moved to disk and still be read.
 */
#ifndef BS_SAMPLE_TABLE_H
#define BS_SAMPLE_TABLE_H

#include <stdbool.h>

#include "core/base/error.h"
#include "core/base/id_set.h"

struct bs_table_mapping {
    uint64_t start, limit, offset; /* all 0 if only the file is known */
    uint32_t path, build_id;
};

/* As bs.Frame. */
struct bs_table_frame {
    uint64_t address;
    uint16_t kind; /* an enum bs_frame_kind */
    uint16_t is_inlined;
    uint32_t name, mapping;
    uint32_t file, line, source;
    uint32_t program, program_id;
};

/* A caller's id is below those of its callees. */
struct bs_table_stack {
    uint32_t caller, frame;
};

struct bs_table_labels {
    uint32_t comm, cgroup, host, pid, tid;
    uint32_t state; /* its position in model.STATES, from 1 */
    uint32_t waker_comm, waker_pid, waker_tid;
    uint32_t cause;                  /* a string */
    uint32_t holder_pid, holder_tid; /* whom the cause names; a process alone has no tid */
    uint32_t span;                   /* the number of a kept span */
    uint32_t flags;
};

enum {
    BS_HAS_WAKER = 1,
    BS_ROOTED = 2,     /* the outermost frame is the sample's `root` */
    BS_NEGATED_ID = 4, /* and the next three bits; see table_fields.h */
};

struct bs_table_sums {
    double total;   /* nanoseconds or events */
    double count;   /* samples or waits */
    double longest; /* the greatest is kept; 0 if it is not known */
};

/* Its key is what comes before `sums`. */
struct bs_table_sample {
    uint32_t stack, waker_stack, labels;
    uint32_t flags;
    struct bs_table_sums sums;
};

enum {
    BS_ESTIMATED = 1, /* samples that differ only in this flag are one sample of the profile */
    BS_BEFORE = 2,    /* in a table that holds both sides of a difference */
};

/* One long wait. Its sample is not among the table's, but has the table's ids. */
struct bs_table_wait {
    struct bs_table_sample sample;
    double time; /* in seconds since 1970 */
    bool unfinished;
    bool continued; /* it is a further part of its thread's previous wait */
};

enum bs_table_part {
    BS_STRINGS,
    BS_MAPPINGS,
    BS_FRAMES,
    BS_STACKS,
    BS_LABELS,
    BS_SAMPLES,
    BS_TABLE_PARTS
};

struct bs_sample_table {
    struct bs_id_set parts[BS_TABLE_PARTS];
    char *text; /* of all strings, each followed by a NUL */
    size_t text_bytes, text_capacity;
    void *on_disk; /* the mapping of the file that holds it all, or NULL */
    size_t disk_bytes;
    unsigned users;
    uint64_t serial;              /* no other table of the process has it, but for the views of this one */
    struct bs_sample_table *base; /* of a view: the owner of all but its samples */
    bool is_summed;               /* it is finished, and no two of its samples are one of the profile */
};

struct bs_sample_table *bs_sample_table_open(struct bs_error *error);

/* A table without samples that shares all else with `base`, of which it is a user. Only add samples to it. */
struct bs_sample_table *bs_sample_table_open_view(struct bs_sample_table *base, struct bs_error *error);

/* Adds a user, from any thread. A table that has several users, or is on disk, must not change. */
struct bs_sample_table *bs_sample_table_share(struct bs_sample_table *table);
void bs_sample_table_release(struct bs_sample_table *table); /* takes NULL */

/*
 * These return an id, or 0 if memory is out. `key` is the struct of that part; a new sample has zeroed sums.
 */
uint32_t bs_sample_table_intern_string(struct bs_sample_table *table, const char *text, size_t length);
uint32_t bs_sample_table_intern(struct bs_sample_table *table, enum bs_table_part part, const void *key);

/* Quicker, for a whole item whose key the caller knows to be new. */
uint32_t bs_sample_table_append(struct bs_sample_table *table, enum bs_table_part part, const void *item);

/* Adds the sums to those of the sample with that key. Returns its id, or 0 if memory is out. */
uint32_t bs_sample_table_add(struct bs_sample_table *table, const struct bs_table_sample *sample);

/* Joins the samples that differ only in BS_ESTIMATED, and drops the indexes. Nothing may be added later. */
void bs_sample_table_finish(struct bs_sample_table *table);

/* Interns the stack in which `caller` calls `frame`, in a set of struct bs_table_stack. 0 if memory is out.
 */
static inline uint32_t bs_stacks_intern(struct bs_id_set *stacks, uint32_t caller, uint32_t frame)
{
    return bs_id_set_intern_child(stacks, caller, frame);
}

void bs_table_sums_add(struct bs_table_sums *sums, const struct bs_table_sums *more);

/* NULL for 0. `length` may be NULL. */
const char *bs_sample_table_string(const struct bs_sample_table *table, uint32_t id, size_t *length);

/* The arrays by id, which move when they grow. One that has no items is NULL. */
#define BS_TABLE_MAPPINGS(table) ((struct bs_table_mapping *)(table)->parts[BS_MAPPINGS].items)
#define BS_TABLE_FRAMES(table) ((struct bs_table_frame *)(table)->parts[BS_FRAMES].items)
#define BS_TABLE_STACKS(table) ((struct bs_table_stack *)(table)->parts[BS_STACKS].items)
#define BS_TABLE_LABELS(table) ((struct bs_table_labels *)(table)->parts[BS_LABELS].items)
#define BS_TABLE_SAMPLES(table) ((struct bs_table_sample *)(table)->parts[BS_SAMPLES].items)

/* The memory that it uses. */
size_t bs_sample_table_bytes(const struct bs_sample_table *table);

/* Frees what only interning needs, until the next string or key is interned. */
void bs_sample_table_drop_indexes(struct bs_sample_table *table);

/* Writes the table to an empty file, and reads it from there from now on. The caller can then close `fd`. */
int bs_sample_table_move_to_disk(struct bs_sample_table *table, int fd, struct bs_error *error);

/* Call it after reading a table, so that one on disk takes no memory again. */
void bs_sample_table_page_out(const struct bs_sample_table *table);

#endif
