/* One reader process. readers.h says what it is for, and decides how long to wait for it. */
#ifndef BS_READER_PROCESS_H
#define BS_READER_PROCESS_H

#include <stdint.h>

#include "core/system/readers.h"

struct bs_reader;

struct bs_reader *bs_reader_start(struct bs_error *error);

/* Takes NULL. Waits for the process to end, unless it is still at a job. A job that it has is freed. */
void bs_reader_stop(struct bs_reader *reader);

/* The job is the reader's until bs_reader_take. Fails with EPIPE if the process has been killed. */
int bs_reader_give(struct bs_reader *reader, struct bs_job *job, struct bs_error *error);

/* Each says whether the job can be taken. */
bool bs_reader_is_done(const struct bs_reader *reader);
bool bs_reader_wait(const struct bs_reader *reader, int milliseconds);

struct bs_job *bs_reader_take(struct bs_reader *reader);

/* Whether it runs or wants a CPU. */
bool bs_reader_is_runnable(const struct bs_reader *reader);

/* In nanoseconds. */
uint64_t bs_reader_cpu_time(const struct bs_reader *reader);

#endif
