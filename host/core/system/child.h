/* A child process that is held before its exec, so that counters can be set on it first. */
#ifndef BS_CHILD_H
#define BS_CHILD_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/base/error.h"

struct bs_child {
    pid_t pid, parent;
    int pidfd; /* readable once the child has ended */
    /* A held child leaves when this closes, however we end. It is readable once the exec is over. */
    int gate;
    bool is_held;
    /*
     * The soft RLIMIT_LOCKS of the child and its descendants, by which even an orphan among them is known.
     * Linux enforces no such limit. Adopting orphans instead would take SIGCHLD from the host program.
     */
    uint64_t mark;
    bool ended;
    int status; /* once ended: the exit status, or 128 and the signal */
    double user_seconds, system_seconds;
};

struct bs_child *bs_child_spawn(char *const argv[], bool stdout_to_stderr, struct bs_error *error);

/* Lets the child go. Its exec can take for ever, on a file system that does not answer. */
void bs_child_release(struct bs_child *child);

/* Call it when the gate is readable, which it closes. Gives 0, or the errno of an exec that failed. */
int bs_child_finish_exec(struct bs_child *child);

/* Collects the child if it has ended, without blocking. Returns `ended`. */
bool bs_child_collect(struct bs_child *child);

/* Signals any process by its pidfd. One that has ended is no error. */
int bs_child_signal(int pidfd, int signal);

/* A held child ends; one that runs is left to run. */
void bs_child_free(struct bs_child *child);

#endif
