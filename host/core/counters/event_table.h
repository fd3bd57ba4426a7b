/* The perf events that a BPF program reads: up to PROBE_MAX_EVENTS on each CPU, in a perf event array. */
#ifndef BS_EVENT_TABLE_H
#define BS_EVENT_TABLE_H

#include "core/perf/event.h"

struct bs_event_table;

/* It takes a descriptor of its own for the map, so it may outlive the map's owner. */
struct bs_event_table *bs_event_table_open(int map, uint32_t cpu_count, struct bs_error *error);
void bs_event_table_free(struct bs_event_table *table);

uint32_t bs_event_table_cpu_count(const struct bs_event_table *table);

/* Opens an event, counting, in place of any that was there. `leader` is an earlier event, or -1. */
int bs_event_table_add(struct bs_event_table *table, uint32_t event, uint32_t cpu, int leader,
                       struct perf_event_attr attr, const char *name, struct bs_error *error);

/* Closes all events. */
void bs_event_table_clear(struct bs_event_table *table);

/* As bs_event_read; 0 also where no event is open. */
int bs_event_table_read(const struct bs_event_table *table, uint32_t event, uint32_t cpu,
                        struct bs_event_reading *reading, struct bs_error *error);

#endif
