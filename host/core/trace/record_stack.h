/* Unwinds and symbolizes the stack in one record of a trace. */
#ifndef BS_RECORD_STACK_H
#define BS_RECORD_STACK_H

#include "core/perf/held_parts.h"
#include "core/recorder/stack_table.h"
#include "core/recorder/symbolizers.h"
#include "point_records.h"

/* Gives the id of the user and kernel frames together, or 0 if there are none. It may change the record. */
int bs_record_stack(const struct bs_symbolizers *symbolizers, struct bs_stack_table *table,
                    struct bs_held_parts *parts, struct point_event *record, size_t size, uint32_t *stack,
                    struct bs_error *error);

#endif
