#include "core/recorder/offcpu/timeline_probes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "core/system/kernel_error.h"

enum {
    FEWEST_SLOTS = 1 << 6,
    MOST_SLOTS = 1 << 16
};

static const char PROGRAM_PREFIX[] = "bpfscript_timeline_";

static uint32_t possible_cpus(void)
{
    return MAX(libbpf_num_possible_cpus(), 1);
}

uint32_t bs_timeline_slots(size_t bytes)
{
    size_t room = bytes / possible_cpus() / sizeof(struct timeline_stretch);
    uint32_t slots = FEWEST_SLOTS;
    while (slots * 2UL <= room && slots < MOST_SLOTS)
        slots *= 2;
    return slots;
}

static bool is_ours(const struct bpf_program *program)
{
    return strncmp(bpf_program__name(program), PROGRAM_PREFIX, strlen(PROGRAM_PREFIX)) == 0;
}

void bs_timeline_probes_prepare(struct bpf_object *object, uint32_t slots)
{
    struct bpf_program *program;
    bpf_object__for_each_program (program, object)
        if (is_ours(program))
            bpf_program__set_autoload(program, slots);
    if (!slots)
        return;
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "timeline_heads"), possible_cpus());
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "timeline_slots"), possible_cpus() * slots);
}

static void *map_array(const struct bpf_map *map)
{
    size_t bytes = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
    void *at = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    return at == MAP_FAILED ? NULL : at;
}

int bs_timeline_probes_open(struct bs_timeline_probes *probes, struct bpf_object *object,
                            struct bs_error *error)
{
    const struct bpf_map *heads = bpf_object__find_map_by_name(object, "timeline_heads");
    const struct bpf_map *slots = bpf_object__find_map_by_name(object, "timeline_slots");
    probes->object = object;
    probes->cpus = bpf_map__max_entries(heads);
    probes->slots = bpf_map__max_entries(slots) / probes->cpus;
    if ((probes->cursors = map_array(heads)) && (probes->stretches = map_array(slots)))
        return 0;
    return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot map the rings of the timeline");
}

void bs_timeline_probes_close(struct bs_timeline_probes *probes)
{
    bs_timeline_probes_detach(probes);
    free(probes->links.items);
    if (probes->cursors)
        munmap(probes->cursors, probes->cpus * sizeof(*probes->cursors));
    if (probes->stretches)
        munmap(probes->stretches, (size_t)probes->cpus * probes->slots * sizeof(*probes->stretches));
}

/* Each program on the exit from a handler comes before the one on its entry, so no CPU stays marked. */
int bs_timeline_probes_attach(struct bs_timeline_probes *probes, struct bs_error *error)
{
    struct bpf_program *program;
    bpf_object__for_each_program (program, probes->object) {
        if (!is_ours(program))
            continue;
        struct bpf_link **link = BS_PUSH(&probes->links, error);
        if (!link)
            return -1;
        if (!(*link = bpf_program__attach(program)))
            return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot attach to wake-ups and interrupts");
    }
    return 0;
}

void bs_timeline_probes_detach(struct bs_timeline_probes *probes)
{
    while (probes->links.count)
        bpf_link__destroy(probes->links.items[--probes->links.count]);
}

double bs_timeline_probes_drain(struct bs_timeline_probes *probes, bs_stretch_handler *handle, void *context)
{
    uint64_t most = 0;
    for (size_t cpu = 0; cpu < probes->cpus; cpu++) {
        struct timeline_cursors *cursors = &probes->cursors[cpu];
        const struct timeline_stretch *ring = &probes->stretches[cpu * probes->slots];
        uint64_t head = __atomic_load_n(&cursors->head, __ATOMIC_ACQUIRE), tail = cursors->tail;
        most = MAX(most, head - tail);
        for (; tail < head; tail++) {
            const struct timeline_stretch *stretch = &ring[tail & (probes->slots - 1)];
            if (__atomic_load_n(&stretch->stamp, __ATOMIC_ACQUIRE) != (uint32_t)(tail + 1) ||
                !handle(context, stretch))
                break;
        }
        if (tail != cursors->tail)
            __atomic_store_n(&cursors->tail, tail, __ATOMIC_RELEASE);
    }
    return (double)most / probes->slots;
}

uint64_t bs_timeline_probes_lost(const struct bs_timeline_probes *probes)
{
    uint64_t lost = 0;
    for (size_t cpu = 0; cpu < probes->cpus; cpu++)
        lost += __atomic_load_n(&probes->cursors[cpu].lost, __ATOMIC_RELAXED);
    return lost;
}
