/*
 * A thread that does a round of work whenever a descriptor is readable or a delay has passed, and runs other
 * threads' calls between its rounds. So what only its rounds and calls touch needs no lock.
 *
 * It blocks every signal. It has a better nice value where that is allowed, unless the thread that opened it
 * had been made nicer, and it is never real-time.
 */
#ifndef BS_WORKER_H
#define BS_WORKER_H

#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"

enum {
    BS_WORKER_DESCRIPTORS = 4
};

/* Returns the nanoseconds after which the next round is due, or BS_NO_ROUND_DUE. */
typedef uint64_t bs_round(void *context);
#define BS_NO_ROUND_DUE UINT64_MAX

typedef int bs_call(void *context, struct bs_error *error);

struct bs_worker;

/* `name` is what ps shows, and has at most 15 characters. It does no rounds until it is given some. */
struct bs_worker *bs_worker_open(const char *name, struct bs_error *error);

/* Waits for the round that is under way. Takes NULL. */
void bs_worker_close(struct bs_worker *worker);

/* True in a child of the process that opened it, where the thread does not exist. */
bool bs_worker_was_forked(const struct bs_worker *worker);

/* Runs `call` on the worker, and waits for it. A round follows. Only one thread may call at a time. */
int bs_worker_call(struct bs_worker *worker, bs_call *call, void *context, struct bs_error *error);

/* Asks for a round, from any thread. */
void bs_worker_wake(struct bs_worker *worker);

struct bs_rounds {
    bs_round *round; /* NULL for none */
    void *context;
    int descriptors[BS_WORKER_DESCRIPTORS];
    size_t descriptor_count;
};

/* Replaces what the worker does. Another thread that calls it waits for the round that is under way. */
void bs_worker_set_rounds(struct bs_worker *worker, const struct bs_rounds *rounds);

#endif
