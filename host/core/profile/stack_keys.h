/* What samples can be grouped by that depends on their stacks. docs/api/profiles.md describes the first six.
 */
#ifndef BS_STACK_KEYS_H
#define BS_STACK_KEYS_H

#include "core/profile/stack_fold.h"
#include "core/system/files.h"

enum bs_stack_key_kind {
    BS_BY_STACK,
    BS_BY_FRAME, /* gives the leaf; the grouping charges the other frames */
    BS_BY_FUNC,
    BS_BY_PROG,
    BS_BY_LINE,
    BS_BY_HELPER,
    BS_BY_LEAF,
    BS_BY_BPF_LINE,    /* the program and the source line; skips samples that have none */
    BS_BY_USER_LINE,   /* the source line; skips samples that have none, or are in BPF */
    BS_BY_WAIT_SITE,   /* as the next without the leaf, since one call can wait in several places */
    BS_BY_BRIEF,       /* what brief_stack.h shows */
    BS_BY_WAKER_BRIEF, /* as BS_BY_WAIT_SITE, of the waker */
    BS_BY_FOLDED,      /* the names of both stacks, and which are the kernel's */
    BS_BY_NOTHING,
};

struct bs_stack_key {
    uint32_t id;    /* equal for equal keys; 0 if the sample lacks the key */
    uint32_t frame; /* that gave it, if one did */
    bool is_skipped;
};

struct bs_stack_keys {
    enum bs_stack_key_kind kind;
    struct bs_stack_fold fold;                /* has the table, and `failed` */
    bool has_bpf, has_lines, has_interpreted; /* among the table's frames */
    struct bs_id_set paths, tuples;
    uint16_t *traits; /* by frame */
};

/* The value must not move until its end, which fails if memory ran out. */
void bs_stack_keys_begin(struct bs_stack_keys *keys, const struct bs_sample_table *table,
                         enum bs_stack_key_kind kind);
struct bs_stack_key bs_stack_key_of(struct bs_stack_keys *keys, const struct bs_table_sample *sample);
int bs_stack_keys_end(struct bs_stack_keys *keys, struct bs_error *error);

/* Replaces `text` with the key of a sample, for which `frame` was given. It needs no bs_stack_keys. */
int bs_stack_key_text(const struct bs_sample_table *table, enum bs_stack_key_kind kind,
                      const struct bs_table_sample *sample, uint32_t frame, bs_bytes *text,
                      struct bs_error *error);

#endif
