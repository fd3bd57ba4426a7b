/*
 * Reader processes make the system calls that a measured process can block: those that take its mmap_lock,
 * and those on its files. A wait for a FUSE server cannot even be killed, so a thread of ours that made it
 * would keep our process from exiting.
 *
 * A reader shares our memory and has descriptors of its own. It runs one job at a time. When it is blocked
 * for too long we go on without it, and the next job gets a new reader. A host program's wait(2) and SIGCHLD
 * never see a reader. It starts with the first job, and has the nice value of the thread that brought that.
 */
#ifndef BS_READERS_H
#define BS_READERS_H

#include "core/base/error.h"

enum {
    BS_JOB_DESCRIPTORS = 3
};

/*
 * The first member of a struct on the heap that holds all of a job's inputs and outputs. A job can outlive
 * its session, so it points to nothing that it does not own. It may allocate, but must not block while it
 * holds a lock of ours or of libc. That rules out stdio's streams, which exit(3) locks.
 */
struct bs_job {
    void (*run)(struct bs_job *job);  /* in the reader */
    void (*free)(struct bs_job *job); /* on any thread; frees memory and nothing else */
    /* Descriptors that stay the caller's, or -1. `run` finds its own copies here, and leaves them open. */
    int lent[BS_JOB_DESCRIPTORS];
    /* Descriptors that `run` gives away, or -1. Of a measured process's file, give only one with O_PATH. */
    int returned[BS_JOB_DESCRIPTORS];
};

#define BS_JOB(run, free) ((struct bs_job){run, free, {-1, -1, -1}, {-1, -1, -1}})

/* Closes the descriptors that are still in `returned`, and frees the job. */
void bs_job_free(struct bs_job *job);

/* For one thread at a time. */
struct bs_readers;

struct bs_readers *bs_readers_open(struct bs_error *error);

/* Takes NULL, and does not wait for a reader that is stuck. That one frees its job when it returns. */
void bs_readers_close(struct bs_readers *readers);

/* Starts a reader now, to learn whether that can be done. */
int bs_readers_prepare(struct bs_readers *readers, struct bs_error *error);

enum bs_job_outcome {
    BS_JOB_FAILED = -1, /* no reader could be started, and the job has not run */
    BS_JOB_DONE,
    BS_JOB_LATE,    /* it still runs: leave it alone until bs_readers_take_late gives it back */
    BS_JOB_REFUSED, /* so many readers are stuck that the job has not run */
};

/*
 * Waits for as long as the job runs or wants a CPU, but for at most 0.4 s while it is blocked, and for much
 * less when other jobs were blocked just before.
 */
enum bs_job_outcome bs_readers_run(struct bs_readers *readers, struct bs_job *job, struct bs_error *error);

/* A late job that has finished, or NULL. It makes no system call to find that there is none. */
struct bs_job *bs_readers_take_late(struct bs_readers *readers);

#endif
