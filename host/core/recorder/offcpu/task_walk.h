/*
 * Runs an off-CPU iterator on the processes in a list, or on every task where that is cheaper or the kernel
 * can do nothing else. bpf/offcpu_walks.h is the other half.
 */
#ifndef BS_TASK_WALK_H
#define BS_TASK_WALK_H

#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"
#include "offcpu.h"

/* Takes whole items, which are valid until it returns. A negative result ends the walk. */
typedef int (*bs_batch_handler)(void *context, const void *items, size_t size, struct bs_error *error);

struct bs_task_walk {
    int program;
    volatile struct offcpu_process_list *list; /* the walk empties it; NULL is every task */
    bool may_block;                            /* so the program runs in a reader process */
    bs_batch_handler handle;                   /* may be NULL */
    void *context;
    uint64_t *cost; /* the program's CPU time is added to it; may be NULL */
};

struct bs_task_walker;

struct bs_task_walker *bs_task_walker_open(volatile struct offcpu_walks *shared, struct bs_error *error);
void bs_task_walker_close(struct bs_task_walker *walker); /* takes NULL */

enum {
    BS_WALK_ABANDONED = 1,
    BS_WALK_GOES_ON
};

/*
 * Visits each thread at least once. Returns 0, -1, or BS_WALK_ABANDONED if the program blocked for too long
 * or got no reader. Some of its output is then lost, and the next walk of that list goes over every task.
 */
int bs_task_walker_run(struct bs_task_walker *walker, const struct bs_task_walk *walk,
                       struct bs_error *error);

/* Reads a bounded part of any iterator, and returns BS_WALK_GOES_ON if there is more. It ignores the list. */
int bs_task_walker_read(struct bs_task_walker *walker, const struct bs_task_walk *walk, int iterator,
                        struct bs_error *error);

#endif
