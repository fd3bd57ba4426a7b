/* Unwinds and symbolizes the stacks in the kernel's records, and hands them to their threads. */
#ifndef BS_STACK_RECORDS_H
#define BS_STACK_RECORDS_H

#include "core/perf/held_parts.h"
#include "core/recorder/offcpu/blocked_causes.h"
#include "core/recorder/offcpu/thread_table.h"
#include "core/recorder/symbolizers.h"

struct bs_stack_records_reader {
    struct bs_thread_table *threads;
    struct bs_symbolizers symbolizers;
    struct bs_blocked_causes blocked;
    struct bs_held_parts parts;
    uint64_t count;
};

/* A bs_record_handler, whose context is a reader. */
int bs_stack_records_read(void *context, const struct offcpu_record *record, struct bs_error *error);

#endif
