/*
 * Reads a trace whose records have stacks. A thread of its own follows the mappings of processes, whatever
 * the caller is doing. That thread also sums the records if that is asked for. Otherwise they wait in the
 * ring for bs_stack_reader_read. Each call waits for the thread.
 *
 * In a child of the process that opened it, every such call fails, and closing does nothing.
 */
#ifndef BS_STACK_READER_H
#define BS_STACK_READER_H

#include <sys/types.h>

#include "core/bpf/event_buffer.h"
#include "core/profile/sample_table.h"
#include "core/unwind/unwind_notes.h"

enum bs_summing {
    BS_SUM_NOTHING,
    BS_SUM_COUNTS,
    BS_SUM_VALUES, /* the first value of each record, with its sign */
    BS_SUMMINGS
};

struct bs_stack_reader_options {
    int ring, python_programs; /* maps */
    enum bs_summing summing;
    bool has_kernel_stacks;
    size_t memory; /* for the table of stacks */
    const char *symfs;
};

struct bs_stack_reader_counts {
    uint64_t summed;
    uint64_t unweighed; /* of those: the value was unknown, or below zero */
    uint64_t overflows, mappings, unanswered, failures;
    bool is_kernel_hidden;
    struct bs_error failure; /* the latest */
    struct bs_unwind_notes unwind_notes;
};

struct bs_stack_reader;

struct bs_stack_reader *bs_stack_reader_open(const struct bs_stack_reader_options *options,
                                             struct bs_error *error);
void bs_stack_reader_close(struct bs_stack_reader *reader); /* takes NULL */

/* As bs_symbolizer_follow. */
int bs_stack_reader_follow(struct bs_stack_reader *reader, pid_t pid, struct bs_error *error);

/* The thread works only while it is enabled. Records can be read and summed afterwards too. */
int bs_stack_reader_enable(struct bs_stack_reader *reader, bool enabled, struct bs_error *error);

/* For everything but reading. NULL if the records are summed. */
struct bs_event_buffer *bs_stack_reader_buffer(const struct bs_stack_reader *reader);

/* Each record is a point_event and its texts. Its `stack` is in bs_stack_reader_stacks until the next read.
 */
const struct bs_event_batch *bs_stack_reader_read(struct bs_stack_reader *reader, struct bs_error *error);

/* Ids keep their meaning for as long as the table's serial stays. NULL if the records are summed. */
struct bs_sample_table *bs_stack_reader_stacks(const struct bs_stack_reader *reader);

/* The sums of all that was sent since the last call, which the caller releases. NULL on failure. */
struct bs_sample_table *bs_stack_reader_take_sums(struct bs_stack_reader *reader, struct bs_error *error);

/* So far; `summed` and `unweighed` are as of the last bs_stack_reader_take_sums. */
int bs_stack_reader_count(struct bs_stack_reader *reader, struct bs_stack_reader_counts *counts,
                          struct bs_error *error);

#endif
