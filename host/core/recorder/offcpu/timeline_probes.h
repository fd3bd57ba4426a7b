/* The kernel's side of a timeline: the programs that find wakers, and the ring of each CPU. */
#ifndef BS_OFFCPU_TIMELINE_PROBES_H
#define BS_OFFCPU_TIMELINE_PROBES_H

#include <bpf/libbpf.h>

#include "core/base/array.h"
#include "offcpu.h"

/* A zeroed value is closed. */
struct bs_timeline_probes {
    struct bpf_object *object;
    BS_ARRAY(struct bpf_link *) links;
    uint32_t cpus, slots;
    struct timeline_cursors *cursors;
    struct timeline_stretch *stretches;
};

/* The value of offcpu_settings.timeline_slots for which all rings take about this many bytes. */
uint32_t bs_timeline_slots(size_t bytes);

/* Before the off-CPU programs are loaded. With no `slots`, it leaves those of the timeline out. */
void bs_timeline_probes_prepare(struct bpf_object *object, uint32_t slots);

/* After they are loaded. It must be closed even after a failure. */
int bs_timeline_probes_open(struct bs_timeline_probes *probes, struct bpf_object *object,
                            struct bs_error *error);
void bs_timeline_probes_close(struct bs_timeline_probes *probes);

int bs_timeline_probes_attach(struct bs_timeline_probes *probes, struct bs_error *error);
void bs_timeline_probes_detach(struct bs_timeline_probes *probes);

/* Returns false if it has no room, and the stretch then stays in its ring. */
typedef bool bs_stretch_handler(void *context, const struct timeline_stretch *stretch);

/* Empties the rings. Returns how full the fullest was, from 0 to 1. Only one thread may call it at a time. */
double bs_timeline_probes_drain(struct bs_timeline_probes *probes, bs_stretch_handler *handle, void *context);

/* How many stretches have found their ring full. */
uint64_t bs_timeline_probes_lost(const struct bs_timeline_probes *probes);

#endif
