#include "core/recorder/offcpu/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/array.h"
#include "core/system/descriptors.h"
#include "core/system/features.h"
#include "core/system/kernel_error.h"
#include "offcpu.skel.h"

/* An iterator's buffer in the kernel has this many pages. */
enum {
    HOOKS = 9,
    ITERATOR_PAGES = 8
};

struct bs_probes {
    struct offcpu_bpf *skeleton;
    struct bpf_link *hooks[HOOKS];
    size_t hook_count;
    uint64_t saved_seen;
    struct bs_record_ring *ring;
    size_t page;

    uint64_t iterator[];
};

static int fail(struct bs_error *error, const char *action)
{
    return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot %s", action);
}

int bs_probes_map_ring(struct bs_probes *probes, size_t backlog_bytes, struct bs_error *error)
{
    const struct bpf_map *map = probes->skeleton->maps.offcpu_ring;
    probes->ring = bs_record_ring_open(bpf_map__fd(map), bpf_map__max_entries(map), backlog_bytes, error);
    return probes->ring ? 0 : -1;
}

struct bs_record_ring *bs_probes_ring(const struct bs_probes *probes)
{
    return probes->ring;
}

static int fail_to_load(struct bs_error *error)
{
    bs_fail_load(error, errno, BS_NEEDS_TRACING, "the off-CPU programs");
    /* The newest of the helpers that they call. */
    if (bs_kernel_lacks_function("bpf_copy_from_user_task"))
        return bs_fail_old_kernel(error, "off-CPU recording", "5.18");
    return -1;
}

static int load(struct bs_probes *probes, const struct bs_probes_options *options, struct bs_error *error)
{
    struct offcpu_bpf *skeleton = probes->skeleton = offcpu_bpf__open();
    if (!skeleton)
        return fail(error, "open the off-CPU programs");
    skeleton->rodata->settings = options->settings;
    bpf_map__set_max_entries(skeleton->maps.offcpu_ring, options->settings.ring_bytes);
    bpf_map__set_max_entries(skeleton->maps.offcpu_saved, options->max_saved);
    skeleton->rodata->targets = bs_target_set_prepare(&options->targets, skeleton->maps.wanted_ids);
    bpf_program__set_autoload(skeleton->progs.bpfscript_offcpu_wake, options->wakers);
    if (offcpu_bpf__load(skeleton) < 0)
        return fail_to_load(error);
    return bs_target_set_store(&options->targets, skeleton->maps.wanted_ids, error);
}

struct bs_probes *bs_probes_open(const struct bs_probes_options *options, struct bs_error *error)
{
    size_t page = sysconf(_SC_PAGESIZE);
    struct bs_probes *probes = calloc(1, sizeof(*probes) + ITERATOR_PAGES * page);
    if (!probes) {
        bs_fail_memory(error);
        return NULL;
    }
    probes->page = page;
    if (load(probes, options, error) == 0)
        return probes;
    bs_probes_close(probes);
    return NULL;
}

void bs_probes_close(struct bs_probes *probes)
{
    if (!probes)
        return;
    bs_probes_detach(probes);
    bs_record_ring_close(probes->ring);
    offcpu_bpf__destroy(probes->skeleton);
    free(probes);
}

volatile struct offcpu_controls *bs_probes_controls(struct bs_probes *probes)
{
    return &probes->skeleton->bss->controls;
}

volatile struct offcpu_report *bs_probes_report(struct bs_probes *probes)
{
    return &probes->skeleton->bss->report;
}

int bs_probes_sample_filter(const struct bs_probes *probes)
{
    return bpf_program__fd(probes->skeleton->progs.bpfscript_offcpu_sample_filter);
}

/* Returns a descriptor. Reading it runs `program` on every task. */
static int open_iterator(struct bpf_program *program, struct bs_error *error)
{
    int link = bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, NULL);
    int iterator = link < 0 ? -1 : bpf_iter_create(link);
    bs_close(&link);
    return iterator < 0 ? fail(error, "iterate over the tasks") : iterator;
}

/*
 * The buffer is as large as the kernel's, so each batch holds whole items. Returns its size, or 0 at the end.
 */
static ssize_t read_batch(struct bs_probes *probes, int iterator, struct bs_error *error)
{
    ssize_t size;
    do
        size = read(iterator, probes->iterator, ITERATOR_PAGES * probes->page);
    while (size < 0 && (errno == EAGAIN || errno == EINTR));
    return size < 0 ? bs_fail_errno(error, errno, "cannot iterate over the tasks") : size;
}

/* Runs a program that has no output on every task. */
static int iterate_tasks(struct bs_probes *probes, struct bpf_program *program, struct bs_error *error)
{
    int iterator = open_iterator(program, error);
    if (iterator < 0)
        return -1;
    ssize_t result = read_batch(probes, iterator, error);
    bs_close(&iterator);
    return result < 0 ? -1 : 0;
}

static int attach(struct bs_probes *probes, struct bpf_program *program, struct bs_error *error)
{
    if (!bpf_program__autoload(program))
        return 0;
    struct bpf_link *link = bpf_program__attach(program);
    if (!link)
        return fail(error, "attach to the scheduler");
    probes->hooks[probes->hook_count++] = link;
    return 0;
}

int bs_probes_attach(struct bs_probes *probes, struct bs_error *error)
{
    volatile struct offcpu_controls *controls = bs_probes_controls(probes);
    controls->run++;
    controls->started_at = UINT64_MAX;
    controls->frozen = false;

    __auto_type programs = &probes->skeleton->progs;
    struct bpf_program *hooks[] = {programs->bpfscript_offcpu_switch, programs->bpfscript_offcpu_exit,
                                   programs->bpfscript_offcpu_exec,   programs->bpfscript_offcpu_new_task,
                                   programs->bpfscript_offcpu_wake,   programs->bpfscript_offcpu_migrate,
                                   programs->bpfscript_offcpu_rename, programs->bpfscript_offcpu_move};
    _Static_assert(BS_LENGTH(hooks) + 1 == HOOKS, "the last hook is bpfscript_offcpu_queue");
    for (size_t i = 0; i < BS_LENGTH(hooks); i++)
        if (attach(probes, hooks[i], error) < 0)
            return -1;
    if (bs_target_set_add_existing(programs->bpfscript_offcpu_add_targets,
                                   &probes->skeleton->bss->adds_targets, error) < 0)
        return -1;
    return bs_probes_report(probes)->needs_wakeups ? attach(probes, programs->bpfscript_offcpu_queue, error)
                                                   : 0;
}

void bs_probes_detach(struct bs_probes *probes)
{
    while (probes->hook_count)
        bpf_link__destroy(probes->hooks[--probes->hook_count]);
}

static int handle_batch(struct bs_probes *probes, size_t size, bs_record_handler handle, void *context,
                        struct bs_error *error)
{
    for (size_t at = 0; at < size / sizeof(uint64_t);) {
        const struct offcpu_record *record = (const void *)&probes->iterator[at];
        if (handle(context, record, error) < 0)
            return -1;
        at += (record->size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    }
    return bs_record_ring_drain(probes->ring, handle, context, error);
}

static int relabel(struct bs_probes *probes, struct bs_error *error)
{
    if (!__atomic_exchange_n(&bs_probes_report(probes)->relabelled, false, __ATOMIC_SEQ_CST))
        return 0;
    return iterate_tasks(probes, probes->skeleton->progs.bpfscript_offcpu_relabel, error);
}

int bs_probes_scan(struct bs_probes *probes, uint64_t age, bs_record_handler handle, void *context,
                   struct bs_error *error)
{
    if (relabel(probes, error) < 0 || bs_record_ring_drain(probes->ring, handle, context, error) < 0)
        return -1;
    int iterator = open_iterator(probes->skeleton->progs.bpfscript_offcpu_scan, error);
    if (iterator < 0)
        return -1;
    bs_probes_controls(probes)->scan_age = age;
    bs_probes_report(probes)->stackless = false;
    ssize_t size;
    do
        size = read_batch(probes, iterator, error);
    while (size > 0 && handle_batch(probes, size, handle, context, error) == 0);
    bs_close(&iterator);
    return size ? -1 : 0;
}

int bs_probes_read_live(struct bs_probes *probes, bs_totals_handler handle, void *context,
                        struct bs_error *error)
{
    int iterator = open_iterator(probes->skeleton->progs.bpfscript_offcpu_snapshot, error);
    if (iterator < 0)
        return -1;
    const struct offcpu_totals *totals = (const void *)probes->iterator;
    ssize_t size;
    int result = 0;
    while (result == 0 && (size = read_batch(probes, iterator, error)) > 0)
        for (size_t i = 0; result == 0 && i < size / sizeof(*totals); i++)
            result = handle(context, &totals[i], error);
    bs_close(&iterator);
    return size < 0 ? -1 : result;
}

/*
 * Totals are closed in place, so only a copy that is made after seeing TOTALS_CLOSED is sure to be complete.
 */
static int take_one(struct bs_probes *probes, uint64_t serial, struct offcpu_totals *totals,
                    struct bs_error *error)
{
    int saved = bpf_map__fd(probes->skeleton->maps.offcpu_saved);
    if (bpf_map_lookup_elem(saved, &serial, totals) < 0)
        return fail(error, "read an ended thread's totals");
    if (totals->status == TOTALS_CLOSED && bpf_map_lookup_and_delete_elem(saved, &serial, totals) < 0)
        return fail(error, "take an ended thread's totals");
    return 0;
}

int bs_probes_take_saved(struct bs_probes *probes, bool closing, bs_totals_handler handle, void *context,
                         struct bs_error *error)
{
    uint64_t count = bs_probes_report(probes)->saved;
    if (!count || (count == probes->saved_seen && !closing))
        return 0;
    probes->saved_seen = count;

    int saved = bpf_map__fd(probes->skeleton->maps.offcpu_saved);
    uint64_t serial, next;
    /* The next key is found first: after a deleted one, the kernel would start again. */
    for (int end = bpf_map_get_next_key(saved, NULL, &next); !end;) {
        serial = next;
        end = bpf_map_get_next_key(saved, &serial, &next);
        struct offcpu_totals totals;
        if (take_one(probes, serial, &totals, error) < 0)
            return -1;
        bool current = totals.run == bs_probes_controls(probes)->run;
        if (!current)
            bpf_map_delete_elem(saved, &serial);
        if (current && (closing || totals.status == TOTALS_CLOSED) && handle(context, &totals, error) < 0)
            return -1;
    }
    return 0;
}
