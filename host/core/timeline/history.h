/* A timeline as it is analysed: what each thread did, in order of time. */
#ifndef BS_TIMELINE_HISTORY_H
#define BS_TIMELINE_HISTORY_H

#include "core/base/array.h"
#include "core/base/id_set.h"
#include "core/timeline/entries.h"

/* As struct timeline_stretch. Unless the thread was blocked, `woken` is `begin`. */
struct bs_stretch {
    uint64_t begin, woken, end;
    uint32_t serial;
    uint32_t waker; /* a tid, or with ENDING_OUTSIDER an id in `outsiders` */
    uint16_t place;
    uint8_t bucket, ending;
};

/* All threads that had one tid, since a tid is reused only after its thread has ended. */
struct bs_thread_history {
    uint64_t tid;
    BS_ARRAY(struct bs_stretch) stretches; /* they do not overlap */
};

struct bs_stack_share {
    uint64_t part; /* see bs_history_part */
    uint64_t fingerprint, time;
};

/* A zeroed value is empty. */
struct bs_history {
    struct bs_id_set threads, names, outsiders, own_stacks;
    BS_ARRAY(struct bs_stack_share) shares; /* by part */
};

/* Adds entries, in any order. Repeats of a stretch count once. */
int bs_history_add(struct bs_history *history, struct bs_wire bytes, struct bs_error *error);

/* Call it after adding, and before the functions below. */
void bs_history_finish(struct bs_history *history);
void bs_history_free(struct bs_history *history);

/* By id, from 1 to `threads.count`. */
#define BS_HISTORY_THREADS(history) ((struct bs_thread_history *)(history)->threads.items)

/* The id of the thread with that tid, or 0. */
uint32_t bs_history_thread(struct bs_history *history, uint32_t tid);

/* How many of its stretches begin before `time`. */
size_t bs_history_count_before(const struct bs_thread_history *thread, uint64_t time);

/* The ids and name that a thread had under a serial; zeroed if they were lost. */
struct timeline_waker bs_history_name(struct bs_history *history, uint32_t serial);

struct timeline_waker bs_history_outsider(const struct bs_history *history, uint32_t id);

/* The ids and name that a thread had during one of its stretches. */
struct timeline_waker bs_history_identity(struct bs_history *history, uint32_t tid,
                                          const struct bs_stretch *then);

/* It has no tid unless a thread that is known ended the wait. */
struct timeline_waker bs_history_waker(struct bs_history *history, const struct bs_stretch *wait);

/* The fingerprint of one part of a wait, or 0 if the wait has no stack of its own. */
uint64_t bs_history_own_stack(struct bs_history *history, const struct bs_stretch *wait, bool is_runnable);

/* Stands for the blocked or the runnable time of one bucket. */
static inline uint64_t bs_history_part(uint32_t serial, uint32_t bucket, bool is_runnable)
{
    return (uint64_t)serial << 8 | bucket << 1 | is_runnable;
}

/* How that time is divided. */
const struct bs_stack_share *bs_history_shares(const struct bs_history *history, uint64_t part,
                                               size_t *count);

#endif
