/* Finds the samples of a profile that a stretch of its timeline can have. */
#ifndef BS_TIMELINE_SAMPLE_INDEX_H
#define BS_TIMELINE_SAMPLE_INDEX_H

#include "core/profile/sample_table.h"
#include "core/timeline/history.h"

struct bs_indexed_sample {
    uint64_t key[3]; /* thread and state, name, and fingerprint; running time has its span for that */
    uint32_t id;
};

struct bs_sample_index {
    struct bs_history *history;
    const struct bs_sample_table *table;
    struct bs_indexed_sample *samples;
    size_t count;
};

struct bs_sample_range {
    const struct bs_indexed_sample *first;
    size_t count;
};

/* The history and the table stay the caller's, and must not change. */
int bs_sample_index_build(struct bs_sample_index *index, struct bs_history *history,
                          const struct bs_sample_table *table, struct bs_error *error);
void bs_sample_index_free(struct bs_sample_index *index);

struct bs_sample_query {
    uint32_t tid, serial;
    enum offcpu_state state;
    uint64_t fingerprint; /* 0 for any */
};

struct bs_sample_range bs_sample_index_find(const struct bs_sample_index *index,
                                            struct bs_sample_query query);

/* The labels that one part of a wait has, or NULL if the wait has no stack of its own. */
const struct bs_table_labels *bs_sample_index_own_labels(const struct bs_sample_index *index, uint32_t tid,
                                                         const struct bs_stretch *wait,
                                                         enum offcpu_state state);

static inline bool bs_state_is_runnable(enum offcpu_state state)
{
    return state == OFFCPU_PREEMPTED || state == OFFCPU_QUEUED;
}

#endif
