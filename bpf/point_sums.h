/* Adds calls up by point, CPU and keys, and sorts their costs into histograms. */
#ifndef BS_BPF_POINT_SUMS_H
#define BS_BPF_POINT_SUMS_H

#include "histogram.h"
#include "point_steps.h"

/* Cells are made as they are needed, and for each CPU apart, so that no two CPUs write to one. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(struct point_cell_key));
    __uint(value_size, sizeof(struct point_cell));
} point_cells SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(struct point_cell_key));
    __uint(value_size, sizeof(__u64));
} point_buckets SEC(".maps");

const volatile struct point_cell empty_cell;

/* If there is no room, it changes the key to that of the point's other cell, which the host has made. */
static __always_inline struct point_cell *find_cell(struct point_cell_key *key, const struct point_call *call)
{
    struct point_cell *cell = bpf_map_lookup_elem(&point_cells, key);
    if (cell)
        return cell;
    bpf_map_update_elem(&point_cells, key, (const void *)&empty_cell, BPF_NOEXIST);
    cell = bpf_map_lookup_elem(&point_cells, key);
    if (cell) {
        __u32 bytes = settings.text_count * sizeof(struct point_text);
        if (bytes > 0 && bytes <= sizeof(cell->texts))
            bpf_probe_read_kernel(cell->texts, bytes, call->texts);
        return cell;
    }
    *key = (struct point_cell_key){.point = key->point, .unknown = POINT_OTHER};
    return bpf_map_lookup_elem(&point_cells, key);
}

static __noinline void add_to_histogram(struct point_cell_key *key, __u32 meter, __s64 cost)
{
    key->meter = meter;
    key->place = bucket_of(cost & ~(cost >> 63));
    __u64 *runs = bpf_map_lookup_elem(&point_buckets, key);
    if (!runs) {
        bpf_map_update_elem(&point_buckets, key, (const void *)&empty_cell, BPF_NOEXIST);
        runs = bpf_map_lookup_elem(&point_buckets, key);
    }
    if (runs)
        atomic_add(runs, 1);
    else
        atomic_add(&state.losses.unbucketed, 1);
}

/* The sums are atomic, since a thread can be preempted by another that adds to the same cell. */
static __noinline void add_call(const struct point_thread *thread, const struct point_call *call,
                                enum point_outcome outcome)
{
    struct point_cell_key key = {.point = call->point, .place = call->cpu};
    for (__u32 index = 0; index < POINT_MAX_KEYS && index < settings.key_count; index++) {
        __u32 step = settings.keys[index];
        key.keys[index] = value_of(call, step);
        key.unknown |= (call->unknown >> step & 1) << index;
    }
    struct point_cell *cell = find_cell(&key, call);
    if (!cell) {
        atomic_add(&state.losses.skipped, 1);
        return;
    }
    struct point_sums *sums = &cell->sums;
    atomic_add(&sums->runs, 1);
    if (outcome == UNFINISHED)
        atomic_add(&sums->unfinished, 1);
    if (outcome == ENDED_ELSEWHERE)
        atomic_add(&sums->moved, 1);

    if (settings.value != POINT_NONE && is_known(call, settings.value)) {
        atomic_add(&sums->valued, 1);
        atomic_add(&sums->value, value_of(call, settings.value));
        if (settings.has_histograms)
            add_to_histogram(&key, POINT_METERS, (__s64)value_of(call, settings.value));
    }
    FOR_EACH_METER(meter)
    {
        if (outcome != ENDED && (outcome != ENDED_ELSEWHERE || meter > 0))
            return;
        atomic_add(&sums->costs[meter], thread->costs[meter]);
        atomic_add(&sums->overheads[meter], thread->overheads[meter]);
        if (settings.has_histograms)
            add_to_histogram(&key, meter, (__s64)thread->costs[meter]);
    }
}

#endif
