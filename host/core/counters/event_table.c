#include "core/counters/event_table.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/system/descriptors.h"
#include "probe.h"

struct bs_event_table {
    int map;
    pid_t owner; /* a forked child shares the map, and must leave it alone */
    uint32_t slot_count;
    int events[]; /* as in the map: for each CPU, each event */
};

struct bs_event_table *bs_event_table_open(int map, uint32_t cpu_count, struct bs_error *error)
{
    uint32_t slot_count = cpu_count * PROBE_MAX_EVENTS;
    struct bs_event_table *table = malloc(sizeof(*table) + slot_count * sizeof(table->events[0]));
    if (!table) {
        bs_fail_memory(error);
        return NULL;
    }
    table->owner = getpid();
    table->slot_count = slot_count;
    for (uint32_t slot = 0; slot < slot_count; slot++)
        table->events[slot] = -1;
    table->map = fcntl(map, F_DUPFD_CLOEXEC, 0);
    if (table->map >= 0)
        return table;
    bs_fail_errno(error, errno, "cannot hold the table of events");
    free(table);
    return NULL;
}

uint32_t bs_event_table_cpu_count(const struct bs_event_table *table)
{
    return table->slot_count / PROBE_MAX_EVENTS;
}

static void close_event(struct bs_event_table *table, uint32_t slot)
{
    if (table->events[slot] >= 0 && getpid() == table->owner)
        bpf_map_delete_elem(table->map, &slot);
    bs_close(&table->events[slot]);
}

int bs_event_table_add(struct bs_event_table *table, uint32_t event, uint32_t cpu, int leader,
                       struct perf_event_attr attr, const char *name, struct bs_error *error)
{
    uint32_t first = cpu * PROBE_MAX_EVENTS, slot = first + event;
    close_event(table, slot);

    struct bs_event_place place = BS_ON_CPU((int)cpu);
    place.group = leader < 0 ? -1 : table->events[first + leader];
    attr.read_format = BS_EVENT_READ_FORMAT;
    int fd = table->events[slot] = bs_event_open(&attr, place, name, error);
    if (fd < 0)
        return -1;
    int result = bpf_map_update_elem(table->map, &slot, &fd, BPF_ANY);
    if (result == 0)
        return 0;
    close_event(table, slot);
    return bs_fail_kernel(error, result, BS_NEEDS_BPF, "cannot read %s from a probe", name);
}

void bs_event_table_clear(struct bs_event_table *table)
{
    for (uint32_t slot = 0; slot < table->slot_count; slot++)
        close_event(table, slot);
}

int bs_event_table_read(const struct bs_event_table *table, uint32_t event, uint32_t cpu,
                        struct bs_event_reading *reading, struct bs_error *error)
{
    int fd = table->events[cpu * PROBE_MAX_EVENTS + event];
    return fd < 0 ? 0 : bs_event_read(fd, reading, error);
}

void bs_event_table_free(struct bs_event_table *table)
{
    bs_event_table_clear(table);
    bs_close(&table->map);
    free(table);
}
