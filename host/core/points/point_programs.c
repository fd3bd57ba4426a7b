#include "core/points/point_programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/base/array.h"
#include "core/bpf/preempted_programs.h"
#include "core/bpf/program_copy.h"
#include "core/bpf/statistics.h"
#include "core/points/uprobe_link.h"
#include "core/system/descriptors.h"
#include "core/system/features.h"
#include "core/system/kernel_error.h"
#include "points.skel.h"
#include "probe.h"

struct function_program {
    enum bs_hook hook;
    uint32_t function;
    int fd;
};

struct bs_point_programs {
    struct points_bpf *skeleton;
    bool shares_links, syscalls_use_perf;
    BS_ARRAY(struct function_program) function_programs;
};

static struct bpf_program *program_of(const struct bs_point_programs *programs, enum bs_hook hook)
{
    const struct points_bpf *skeleton = programs->skeleton;
    struct bpf_program *probe = skeleton->progs.bpfscript_point_probe;
    struct bpf_program *uprobe = programs->shares_links ? skeleton->progs.bpfscript_point_uprobes : probe;
    if (programs->syscalls_use_perf && hook == BS_HOOK_SYSCALL_ENTER)
        return skeleton->progs.bpfscript_point_perf_enter;
    if (programs->syscalls_use_perf && hook == BS_HOOK_SYSCALL_EXIT)
        return skeleton->progs.bpfscript_point_perf_exit;
    struct bpf_program *by_hook[BS_HOOKS] = {
        [BS_HOOK_UPROBE] = uprobe,
        [BS_HOOK_URETPROBE] = uprobe,
        [BS_HOOK_KPROBE] = probe,
        [BS_HOOK_KRETPROBE] = probe,
        [BS_HOOK_FENTRY] = skeleton->progs.bpfscript_point_fentry,
        [BS_HOOK_FEXIT] = skeleton->progs.bpfscript_point_fentry,
        [BS_HOOK_TRACEPOINT] = skeleton->progs.bpfscript_point_tracepoint,
        [BS_HOOK_SYSCALL_ENTER] = skeleton->progs.bpfscript_point_sys_enter,
        [BS_HOOK_SYSCALL_EXIT] = skeleton->progs.bpfscript_point_sys_exit,
        [BS_HOOK_SWITCH] = skeleton->progs.bpfscript_point_switch,
        [BS_HOOK_RESUME] = skeleton->progs.bpfscript_point_resume,
        [BS_HOOK_EXIT] = skeleton->progs.bpfscript_point_exit,
        [BS_HOOK_EXIT_TWIN] = skeleton->progs.bpfscript_point_exit_twin,
        [BS_HOOK_FORK] = skeleton->progs.bpfscript_point_fork,
        [BS_HOOK_EXEC] = skeleton->progs.bpfscript_point_exec,
    };
    return by_hook[hook];
}

/* Verifying a program takes most of the start-up, so only those in use are loaded. */
static int choose_programs(struct bs_point_programs *programs, const struct bs_point_plan *plan)
{
    struct points_bpf *skeleton = programs->skeleton;
    bool by_task = skeleton->rodata->targets.by_task;
    struct bpf_program *program;
    bpf_object__for_each_program (program, skeleton->obj) {
        bpf_program__set_autoload(program, false);
        bpf_program__set_autoattach(program, false);
    }
    for (enum bs_hook hook = 0; hook < BS_HOOKS; hook++)
        if (plan->hooks[hook])
            bpf_program__set_autoload(program_of(programs, hook), true);
    bpf_program__set_autoload(skeleton->progs.bpfscript_point_host, true);
    bpf_program__set_autoload(skeleton->progs.bpfscript_point_flush,
                              plan->settings.stream.ring_bytes && plan->hooks[BS_HOOK_EXIT]);
    bpf_program__set_autoload(skeleton->progs.bpfscript_mark_existing, by_task);
    bpf_program__set_autoload(skeleton->progs.bpfscript_mark_new, by_task);
    bpf_program__set_autoattach(skeleton->progs.bpfscript_mark_new, true);
    bpf_program__set_autoload(skeleton->progs.bpfscript_mark_missed,
                              by_task && skeleton->rodata->targets.may_skip);
    bpf_program__set_autoattach(skeleton->progs.bpfscript_mark_missed, true);
    bpf_program__set_autoload(skeleton->progs.bpfscript_mark_exec, plan->held != 0);
    bpf_program__set_autoattach(skeleton->progs.bpfscript_mark_exec, true);
    bpf_program__set_expected_attach_type(skeleton->progs.bpfscript_point_uprobes, BS_UPROBE_LINK_TYPE);
    if (!plan->fentry_function)
        return 0;
    return bpf_program__set_attach_target(skeleton->progs.bpfscript_point_fentry, 0, plan->fentry_function);
}

static int size_stream_maps(struct points_bpf *skeleton, const struct bs_point_plan *plan)
{
    const struct point_stream_settings *stream = &plan->settings.stream;
    bool keeps_stacks = stream->has_stacks && plan->hooks[BS_HOOK_EXIT];
    return bpf_map__set_max_entries(skeleton->maps.point_ring, MAX(stream->ring_bytes, getpagesize())) ||
           (!stream->has_stacks && (bpf_map__set_max_entries(skeleton->maps.python_programs, 1) ||
                                    bpf_map__set_max_entries(skeleton->maps.python_work, 1))) ||
           bpf_map__set_max_entries(skeleton->maps.point_stacks, keeps_stacks ? BS_POINT_MAX_CALLS : 1);
}

static int run_once(const struct bpf_program *program)
{
    return bpf_prog_test_run_opts(bpf_program__fd(program),
                                  &(struct bpf_test_run_opts){.sz = sizeof(struct bpf_test_run_opts)});
}

static int size_maps(struct points_bpf *skeleton, const struct bs_point_plan *plan)
{
    const struct point_settings *settings = &plan->settings;
    uint32_t texts = settings->text_count * sizeof(struct point_text);
    uint32_t key = offsetof(struct point_cell_key, keys) + settings->key_count * sizeof(__u64);
    /* The trials have a point of their own, and each point has a cell for the rest. */
    uint32_t cells = (plan->point_count + 1) * (plan->cpu_count + 1);
    if (settings->key_count > 0)
        cells += BS_POINT_MAX_CELLS;
    struct bpf_map *calls = skeleton->maps.point_calls, *buckets = skeleton->maps.point_buckets;
    return bpf_map__set_max_entries(skeleton->maps.point_sites, plan->site_count) ||
           bpf_map__set_max_entries(skeleton->maps.point_events, plan->cpu_count * PROBE_MAX_EVENTS) ||
           bpf_map__set_max_entries(calls, plan->hooks[BS_HOOK_EXIT] ? BS_POINT_MAX_CALLS : 1) ||
           bpf_map__set_value_size(calls, offsetof(struct point_call, texts) + texts) ||
           bpf_map__set_max_entries(skeleton->maps.point_cells, cells) ||
           bpf_map__set_key_size(skeleton->maps.point_cells, key) ||
           bpf_map__set_value_size(skeleton->maps.point_cells, offsetof(struct point_cell, texts) + texts) ||
           bpf_map__set_max_entries(buckets, settings->has_histograms ? 2 * BS_POINT_MAX_CELLS : 1) ||
           bpf_map__set_key_size(buckets, key) || size_stream_maps(skeleton, plan);
}

static int share_map(struct bpf_map *map, const struct bs_point_plan *plan, int fd)
{
    return plan->settings.spans.are_recorded ? bpf_map__reuse_fd(map, fd)
                                             : bpf_map__set_autocreate(map, false);
}

static int share_span_maps(struct points_bpf *skeleton, const struct bs_point_plan *plan)
{
    return share_map(skeleton->maps.span_threads, plan, plan->span_maps.threads) ||
           share_map(skeleton->maps.span_ring, plan, plan->span_maps.ring) ||
           share_map(skeleton->maps.span_sums, plan, plan->span_maps.sums);
}

static int fill_maps(struct points_bpf *skeleton, const struct bs_point_plan *plan, struct bs_error *error)
{
    int result = 0;
    for (uint32_t site = 0; site < plan->site_count && result == 0; site++)
        result =
            bpf_map_update_elem(bpf_map__fd(skeleton->maps.point_sites), &site, &plan->sites[site], BPF_ANY);
    for (uint32_t point = 0; point < plan->point_count && result == 0; point++)
        result = bpf_map_update_elem(bpf_map__fd(skeleton->maps.point_cells),
                                     &(struct point_cell_key){.point = point, .unknown = POINT_OTHER},
                                     &skeleton->rodata->empty_cell, BPF_ANY);
    if (result == 0)
        result = run_once(skeleton->progs.bpfscript_point_host);
    if (result < 0)
        return bs_fail_kernel(error, result, BS_NEEDS_TRACING, "cannot set up the probes");
    return bs_target_set_store(&plan->targets, skeleton->maps.wanted_ids, error);
}

static int load(struct bs_point_programs *programs, const struct bs_point_plan *plan, struct bs_error *error)
{
    if (!bs_kernel_allocates_in_probes())
        return bs_fail_old_kernel(error, "a probe point", "6.1");
    bool has_uprobes = plan->hooks[BS_HOOK_UPROBE] || plan->hooks[BS_HOOK_URETPROBE];
    programs->shares_links = has_uprobes && bs_uprobe_links_work();
    if (has_uprobes && !programs->shares_links && bs_is_shortage(errno))
        return bs_fail_errno(error, errno, "cannot open the probes");
    programs->syscalls_use_perf = plan->syscalls_use_perf;
    struct points_bpf *skeleton = programs->skeleton = points_bpf__open();
    if (!skeleton)
        return bs_fail_errno(error, errno, "cannot open the probes");
    skeleton->rodata->settings = plan->settings;
    skeleton->rodata->targets = bs_target_set_prepare(&plan->targets, skeleton->maps.wanted_ids);
    skeleton->rodata->held_pid = plan->held;
    if (choose_programs(programs, plan) || size_maps(skeleton, plan) || share_span_maps(skeleton, plan) ||
        points_bpf__load(skeleton))
        return bs_fail_load(error, errno, BS_NEEDS_TRACING, "the probes");
    if (fill_maps(skeleton, plan, error) < 0)
        return -1;
    if (!skeleton->rodata->targets.by_task)
        return 0;
    if (points_bpf__attach(skeleton) < 0)
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot attach to the scheduler");
    return bs_target_set_add_existing(skeleton->progs.bpfscript_mark_existing, &skeleton->bss->adds_targets,
                                      error);
}

struct bs_point_programs *bs_point_programs_open(const struct bs_point_plan *plan, struct bs_error *error)
{
    struct bs_point_programs *programs = calloc(1, sizeof(*programs));
    if (!programs) {
        bs_fail_memory(error);
        return NULL;
    }
    if (load(programs, plan, error) == 0)
        return programs;
    bs_point_programs_close(programs);
    return NULL;
}

void bs_point_programs_close(struct bs_point_programs *programs)
{
    if (!programs)
        return;
    for (size_t i = 0; i < programs->function_programs.count; i++)
        bs_close(&programs->function_programs.items[i].fd);
    free(programs->function_programs.items);
    points_bpf__destroy(programs->skeleton);
    free(programs);
}

const struct point_settings *bs_point_programs_settings(const struct bs_point_programs *programs)
{
    return &programs->skeleton->rodata->settings;
}

volatile struct point_state *bs_point_programs_state(const struct bs_point_programs *programs)
{
    return &programs->skeleton->bss->state;
}

struct bs_point_map bs_point_programs_map(const struct bs_point_programs *programs,
                                          enum bs_point_map_name name)
{
    const struct bpf_map *maps[] = {
        [BS_POINT_EVENTS] = programs->skeleton->maps.point_events,
        [BS_POINT_CELLS] = programs->skeleton->maps.point_cells,
        [BS_POINT_BUCKETS] = programs->skeleton->maps.point_buckets,
        [BS_POINT_RING] = programs->skeleton->maps.point_ring,
        [BS_POINT_PYTHON_PROGRAMS] = programs->skeleton->maps.python_programs,
    };
    const struct bpf_map *map = maps[name];
    return (struct bs_point_map){bpf_map__fd(map), bpf_map__key_size(map), bpf_map__value_size(map),
                                 bpf_map__max_entries(map)};
}

bool bs_point_programs_share_links(const struct bs_point_programs *programs)
{
    return programs->shares_links;
}

/* From the relocated instructions of the first, which spares a parse of the kernel's BTF for each. */
static int load_for_function(const struct bpf_program *model, enum bs_hook hook, uint32_t function)
{
    return bs_program_load_copy(model, hook == BS_HOOK_FEXIT ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY, function);
}

int bs_point_programs_for(struct bs_point_programs *programs, enum bs_hook hook, uint32_t function,
                          struct bs_error *error)
{
    const struct bpf_program *program = program_of(programs, hook);
    if (!bpf_program__autoload(program))
        return bs_fail(error, BS_BAD_DATA, "the session has no program for that hook");
    if (hook != BS_HOOK_FENTRY && hook != BS_HOOK_FEXIT)
        return bpf_program__fd(program);

    for (size_t i = 0; i < programs->function_programs.count; i++) {
        const struct function_program *loaded = &programs->function_programs.items[i];
        if (loaded->hook == hook && loaded->function == function && loaded->fd >= 0)
            return loaded->fd;
    }
    struct function_program *loaded = BS_PUSH(&programs->function_programs, error);
    if (!loaded)
        return -1;
    *loaded = (struct function_program){hook, function, load_for_function(program, hook, function)};
    if (loaded->fd < 0)
        return bs_fail_load(error, loaded->fd, BS_NEEDS_TRACING, "its fentry program");
    return loaded->fd;
}

uint32_t bs_point_programs_drop_calls(struct bs_point_programs *programs)
{
    int map = bpf_map__fd(programs->skeleton->maps.point_calls);
    struct point_call_key key, next;
    uint32_t count = 0;
    for (bool has_next = bpf_map_get_next_key(map, NULL, &next) == 0; has_next && count < BS_POINT_MAX_CALLS;
         count++) {
        key = next;
        has_next = bpf_map_get_next_key(map, &key, &next) == 0;
        bpf_map_delete_elem(map, &key);
    }
    return count;
}

int bs_point_programs_flush(struct bs_point_programs *programs, struct bs_error *error)
{
    const struct bpf_program *program = programs->skeleton->progs.bpfscript_point_flush;
    int result = bpf_program__autoload(program) ? run_once(program) : 0;
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_TRACING, "cannot send the open calls") : 0;
}

struct point_sending bs_point_programs_sending(const struct bs_point_programs *programs)
{
    return *(const volatile struct point_sending *)&programs->skeleton->bss->sending;
}

pid_t bs_point_programs_next_fork(struct bs_point_programs *programs)
{
    uint32_t pid = 0;
    bpf_map_lookup_and_delete_elem(bpf_map__fd(programs->skeleton->maps.point_forks), NULL, &pid);
    return (pid_t)pid;
}

static uint64_t misses_of(int program)
{
    struct bs_error ignored;
    struct bs_statistics statistics;
    return program >= 0 && bs_statistics_read(program, &statistics, &ignored) == 0 ? statistics.misses : 0;
}

/* Whether another program does its work when it is skipped. */
static bool is_made_up_for(const struct points_bpf *skeleton, const struct bpf_program *program)
{
    return program == skeleton->progs.bpfscript_mark_new || program == skeleton->progs.bpfscript_mark_exec ||
           program == skeleton->progs.bpfscript_point_exit_twin ||
           (program == skeleton->progs.bpfscript_point_exit &&
            bpf_program__autoload(skeleton->progs.bpfscript_point_exit_twin));
}

uint64_t bs_point_programs_missed(const struct bs_point_programs *programs)
{
    uint64_t missed = 0;
    struct bpf_program *program;
    bpf_object__for_each_program (program, programs->skeleton->obj)
        missed += is_made_up_for(programs->skeleton, program) ? 0 : bs_skipped_runs(program);
    for (size_t i = 0; i < programs->function_programs.count; i++)
        missed += misses_of(programs->function_programs.items[i].fd);
    return missed;
}

uint64_t bs_point_programs_untracked(const struct bs_point_programs *programs)
{
    return __atomic_load_n(&programs->skeleton->bss->untracked, __ATOMIC_RELAXED);
}
