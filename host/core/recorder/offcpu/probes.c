#include "core/recorder/offcpu/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/array.h"
#include "core/bpf/preempted_programs.h"
#include "core/bpf/task_iterator.h"
#include "core/perf/sample.h"
#include "core/recorder/offcpu/system_calls.h"
#include "core/recorder/offcpu/timeline_probes.h"
#include "core/system/features.h"
#include "core/system/kernel_error.h"
#include "offcpu.skel.h"

enum {
    HOOKS = 11,
    /* After this many, a scan leaves the remaining user stacks to the next one. */
    MAX_ABANDONED_WALKS = 3,
    FIRST_RETRY_MICROSECONDS = 500,
    LAST_RETRY_MICROSECONDS = 16000
};

struct bs_probes {
    struct offcpu_bpf *skeleton;
    struct bpf_link *hooks[HOOKS];
    size_t hook_count;
    uint64_t saved_seen;
    struct bs_record_ring *ring;
    struct bs_task_walker *walker;
};

static int fail(struct bs_error *error, const char *action)
{
    return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot %s", action);
}

int bs_probes_map_ring(struct bs_probes *probes, size_t backlog_bytes, struct bs_error *error)
{
    const struct bpf_map *map = probes->skeleton->maps.offcpu_ring;
    probes->ring = bs_record_ring_open(bpf_map__fd(map), bpf_map__max_entries(map), backlog_bytes,
                                       &bs_probes_controls(probes)->is_behind, error);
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
    skeleton->rodata->stack_copying = options->copying;
    skeleton->rodata->sample_copy_bytes = bs_sample_stack_bytes(options->copying);
    bs_system_calls_classify(skeleton->rodata->settings.calls);
    bpf_program__set_autoload(skeleton->progs.bpfscript_offcpu_list_ends, options->settings.causes);
    bpf_map__set_max_entries(skeleton->maps.offcpu_ring, options->settings.ring_bytes);
    bpf_map__set_max_entries(skeleton->maps.offcpu_saved, options->max_saved);
    int cpus = options->settings.causes ? libbpf_num_possible_cpus() : 1;
    if (cpus < 0)
        return fail(error, "count the CPUs");
    bpf_map__set_max_entries(skeleton->maps.offcpu_cpu_logs, cpus);
    skeleton->rodata->targets = bs_target_set_prepare(&options->targets, skeleton->maps.wanted_ids);
    bpf_program__set_autoload(skeleton->progs.bpfscript_offcpu_wake,
                              options->settings.wakers || options->settings.causes);
    bs_timeline_probes_prepare(skeleton->obj, options->settings.timeline_slots);
    bpf_program__set_autoload(skeleton->progs.bpfscript_offcpu_missed_task,
                              skeleton->rodata->targets.may_skip);
    bpf_program__set_autoload(skeleton->progs.bpfscript_offcpu_exec_twin, skeleton->rodata->targets.may_skip);
    if (bs_preemption_link(skeleton->obj) < 0 || offcpu_bpf__load(skeleton) < 0)
        return fail_to_load(error);
    return bs_target_set_store(&options->targets, skeleton->maps.wanted_ids, error);
}

struct bs_probes *bs_probes_open(const struct bs_probes_options *options, struct bs_error *error)
{
    struct bs_probes *probes = calloc(1, sizeof(*probes));
    if (!probes) {
        bs_fail_memory(error);
        return NULL;
    }
    if (load(probes, options, error) == 0 &&
        (probes->walker = bs_task_walker_open(&probes->skeleton->bss->walks, error)))
        return probes;
    bs_probes_close(probes);
    return NULL;
}

void bs_probes_close(struct bs_probes *probes)
{
    if (!probes)
        return;
    bs_probes_detach(probes);
    bs_task_walker_close(probes->walker);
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

/* The kernel counts skips for every thread, and a change can be noticed late for other reasons. */
static uint64_t late_by_skips(uint64_t late, const struct bpf_program *program)
{
    uint64_t skipped = late ? bs_skipped_runs(program) : 0;
    return late < skipped ? late : skipped;
}

uint64_t bs_probes_skipped_names(const struct bs_probes *probes)
{
    const struct offcpu_bpf *skeleton = probes->skeleton;
    return late_by_skips(skeleton->bss->report.late_execs, skeleton->progs.bpfscript_offcpu_exec) +
           late_by_skips(skeleton->bss->report.late_renames, skeleton->progs.bpfscript_offcpu_rename);
}

int bs_probes_thread_map(const struct bs_probes *probes)
{
    return bpf_map__fd(probes->skeleton->maps.offcpu_threads);
}

int bs_probes_ring_map(const struct bs_probes *probes)
{
    return bpf_map__fd(probes->skeleton->maps.offcpu_ring);
}

struct bpf_object *bs_probes_object(const struct bs_probes *probes)
{
    return probes->skeleton->obj;
}

int bs_probes_sample_filter(const struct bs_probes *probes)
{
    return bpf_program__fd(probes->skeleton->progs.bpfscript_offcpu_sample_filter);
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
    struct bpf_program *hooks[] = {
        programs->bpfscript_offcpu_switch,      programs->bpfscript_offcpu_exit,
        programs->bpfscript_offcpu_exec,        programs->bpfscript_offcpu_new_task,
        programs->bpfscript_offcpu_wake,        programs->bpfscript_offcpu_migrate,
        programs->bpfscript_offcpu_rename,      programs->bpfscript_offcpu_move,
        programs->bpfscript_offcpu_missed_task, programs->bpfscript_offcpu_exec_twin};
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

/* A walk over the target processes. */
static struct bs_task_walk walk_of(struct bs_probes *probes, const struct bpf_program *program,
                                   bs_batch_handler handle, void *context)
{
    struct target_settings targets = probes->skeleton->rodata->targets;
    return (struct bs_task_walk){
        .program = bpf_program__fd(program),
        .list = targets.by_task || targets.by_cgroup ? &probes->skeleton->bss->walks.targets : NULL,
        .handle = handle,
        .context = context,
    };
}

static int relabel(struct bs_probes *probes, struct bs_error *error)
{
    if (!__atomic_exchange_n(&bs_probes_report(probes)->relabelled, false, __ATOMIC_SEQ_CST))
        return 0;
    struct bs_task_walk walk = walk_of(probes, probes->skeleton->progs.bpfscript_offcpu_relabel, NULL, NULL);
    return bs_task_walker_run(probes->walker, &walk, error);
}

struct record_receiver {
    struct bs_record_ring *ring;
    bs_record_handler handle;
    void *context;
};

static int handle_records(void *context, const void *items, size_t size, struct bs_error *error)
{
    const struct record_receiver *receiver = context;
    const uint64_t *words = items;
    for (size_t at = 0; at < size / sizeof(*words);) {
        const struct offcpu_record *record = (const void *)&words[at];
        if (receiver->handle(receiver->context, record, error) < 0)
            return -1;
        at += (record->size + sizeof(*words) - 1) / sizeof(*words);
    }
    return bs_record_ring_drain(receiver->ring, receiver->handle, receiver->context, error);
}

static int scan_once(struct bs_probes *probes, struct record_receiver *receiver, struct bs_error *error)
{
    volatile struct offcpu_controls *controls = bs_probes_controls(probes);
    volatile struct offcpu_report *report = bs_probes_report(probes);
    controls->scan++;
    controls->copies_nothing = false;
    report->stackless = report->has_put_off = report->has_newly_put_off = false;

    __auto_type programs = &probes->skeleton->progs;
    struct bs_task_walk scan = walk_of(probes, programs->bpfscript_offcpu_scan, handle_records, receiver);
    struct bs_task_walk copy =
        walk_of(probes, programs->bpfscript_offcpu_copy_stacks, handle_records, receiver);
    copy.list = &probes->skeleton->bss->walks.to_copy;
    copy.may_block = true;
    if (bs_task_walker_run(probes->walker, &scan, error) < 0)
        return -1;
    for (int abandoned = 0; abandoned < MAX_ABANDONED_WALKS; abandoned++) {
        int result = bs_task_walker_run(probes->walker, &copy, error);
        if (result != BS_WALK_ABANDONED)
            return result;
    }
    controls->copies_nothing = true;
    return bs_task_walker_run(probes->walker, &scan, error);
}

/* A thread's moves are applied one at a time, so that its wait gets a stack in each cgroup. */
static int relabel_and_scan(struct bs_probes *probes, struct record_receiver *receiver,
                            struct bs_error *error)
{
    volatile struct offcpu_report *report = bs_probes_report(probes);
    int moves = 0;
    do {
        report->has_more_moves = false;
        if (relabel(probes, error) < 0 ||
            bs_record_ring_drain(probes->ring, receiver->handle, receiver->context, error) < 0 ||
            scan_once(probes, receiver, error) < 0)
            return -1;
    } while (report->has_more_moves && ++moves < OFFCPU_MOVES_KEPT);
    return 0;
}

int bs_probes_scan(struct bs_probes *probes, uint64_t age, bs_record_handler handle, void *context,
                   struct bs_error *error)
{
    struct record_receiver receiver = {probes->ring, handle, context};
    volatile struct offcpu_report *report = bs_probes_report(probes);
    bs_probes_controls(probes)->scan_age = age;
    if (relabel_and_scan(probes, &receiver, error) < 0)
        return -1;
    if (age || !report->has_newly_put_off || bs_probes_controls(probes)->copies_nothing)
        return 0;
    /* No other scan comes before the result, and most locks are held only briefly. */
    for (useconds_t pause = FIRST_RETRY_MICROSECONDS; report->has_put_off && pause <= LAST_RETRY_MICROSECONDS;
         pause *= 2) {
        usleep(pause);
        if (scan_once(probes, &receiver, error) < 0)
            return -1;
    }
    return 0;
}

int bs_probes_open_ends(struct bs_probes *probes, struct bs_error *error)
{
    int iterator =
        bs_task_iterator_open(bpf_program__fd(probes->skeleton->progs.bpfscript_offcpu_list_ends), 0);
    return iterator < 0 ? fail(error, "iterate over the open files") : iterator;
}

/* The iterator may be left with the last reference to a file, and closing that can block. */
int bs_probes_read_ends(struct bs_probes *probes, int iterator, struct bs_task_walk walk,
                        struct bs_error *error)
{
    walk.may_block = true;
    return bs_task_walker_read(probes->walker, &walk, iterator, error);
}

struct totals_receiver {
    bs_totals_handler handle;
    void *context;
};

static int handle_totals(void *context, const void *items, size_t size, struct bs_error *error)
{
    const struct totals_receiver *receiver = context;
    const struct offcpu_totals *totals = items;
    for (size_t i = 0; i < size / sizeof(*totals); i++)
        if (receiver->handle(receiver->context, &totals[i], error) < 0)
            return -1;
    return 0;
}

int bs_probes_read_live(struct bs_probes *probes, bs_totals_handler handle, void *context,
                        struct bs_error *error)
{
    struct totals_receiver receiver = {handle, context};
    struct bs_task_walk walk =
        walk_of(probes, probes->skeleton->progs.bpfscript_offcpu_snapshot, handle_totals, &receiver);
    return bs_task_walker_run(probes->walker, &walk, error);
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
