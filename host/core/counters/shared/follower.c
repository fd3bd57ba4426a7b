#include "core/counters/shared/follower.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/bpf/preempted_programs.h"
#include "core/system/descriptors.h"
#include "core/system/features.h"
#include "core/system/kernel_error.h"
#include "shared_follower.skel.h"

enum {
    MAX_CELLS = 1 << 26,
    MAX_LISTED_TASKS = 1 << 16,
    FLUSH_TRIES = 10000,
    FLUSH_PAUSE_US = 100
};

struct bs_follower {
    struct shared_follower_bpf *skeleton;
    volatile struct shared_cell *cells;
    uint32_t targets, columns, events;
    size_t cpu_count;
    uint32_t cpus[];
};

struct bs_follower_event bs_follower_event(const struct bs_leader *leader, const struct perf_event_attr *attr)
{
    bool is_switch = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES;
    return (struct bs_follower_event){leader->counters, is_switch && !attr->exclude_kernel};
}

static size_t cell_count(const struct bs_follower *follower)
{
    return (size_t)follower->targets * follower->columns * follower->events;
}

/* This and the other static functions return a negative errno. */
static int borrow_counters(struct shared_follower_bpf *skeleton, const struct bs_follower_plan *plan)
{
    int result = 0;
    for (size_t i = 0; i < SHARED_MAX_EVENTS && result == 0; i++) {
        char name[BPF_OBJ_NAME_LEN];
        snprintf(name, sizeof(name), "counters_%zu", i);
        const struct bs_follower_event *event = &plan->events[i < plan->event_count ? i : 0];
        skeleton->rodata->switch_events |= (uint32_t)event->counts_switches << i;
        result = bpf_map__reuse_fd(bpf_object__find_map_by_name(skeleton->obj, name), event->counters);
    }
    return result;
}

static int load(struct bs_follower *follower, const struct bs_follower_plan *plan)
{
    struct shared_follower_bpf *skeleton = follower->skeleton = shared_follower_bpf__open();
    if (!skeleton)
        return -errno;
    skeleton->rodata->scope = plan->scope;
    skeleton->rodata->unified_cgroups = plan->unified_cgroups;
    skeleton->rodata->can_read_times = plan->can_read_times;
    skeleton->rodata->may_skip = bs_kernel_preempts_tracepoints();
    skeleton->rodata->event_count = follower->events;
    skeleton->rodata->columns = follower->columns;
    bpf_map__set_max_entries(skeleton->maps.targets, plan->key_count + plan->spare_targets + 1);
    uint32_t queued = plan->spare_targets ? plan->targets : 1;
    bpf_map__set_max_entries(skeleton->maps.spare_targets, queued);
    bpf_map__set_max_entries(skeleton->maps.new_cgroups, queued);
    bpf_map__set_max_entries(skeleton->maps.cells, cell_count(follower));

    bool tasks = plan->scope == SHARED_TASKS, has_storage = bs_kernel_has_task_storage();
    bpf_map__set_autocreate(skeleton->maps.marks, has_storage);
    bpf_map__set_max_entries(skeleton->maps.listed_marks, tasks && !has_storage ? MAX_LISTED_TASKS : 1);
    bpf_program__set_autoload(skeleton->progs.bpfscript_shared_switch, plan->scope != SHARED_CPUS);
    bpf_program__set_autoload(skeleton->progs.bpfscript_shared_resume, plan->scope != SHARED_CPUS);
    bpf_program__set_autoload(skeleton->progs.bpfscript_shared_move, plan->scope == SHARED_CGROUPS);
    bpf_program__set_autoload(skeleton->progs.bpfscript_shared_mkdir, plan->spare_targets > 0);
    bpf_program__set_autoload(skeleton->progs.bpfscript_shared_enlist, tasks);
    bpf_program__set_autoload(skeleton->progs.bpfscript_shared_exit, tasks);
    bpf_program__set_autoload(skeleton->progs.bpfscript_shared_fork, tasks && plan->inherit);
    bpf_program__set_autoload(skeleton->progs.bpfscript_shared_missed,
                              tasks && plan->inherit && skeleton->rodata->may_skip);
    bpf_program__set_autoload(skeleton->progs.bpfscript_shared_exec, tasks && plan->awaits_exec);
    int result = borrow_counters(skeleton, plan);
    if (result == 0)
        result = bs_preemption_link(skeleton->obj);
    return result < 0 ? result : shared_follower_bpf__load(skeleton);
}

static int add_spare(const struct bs_follower *follower, uint32_t target)
{
    return bpf_map_update_elem(bpf_map__fd(follower->skeleton->maps.spare_targets), NULL, &target, BPF_ANY);
}

static int prepare_maps(struct bs_follower *follower, const struct bs_follower_plan *plan)
{
    void *cells = mmap(NULL, cell_count(follower) * sizeof(struct shared_cell), PROT_READ | PROT_WRITE,
                       MAP_SHARED, bpf_map__fd(follower->skeleton->maps.cells), 0);
    if (cells == MAP_FAILED)
        return -errno;
    follower->cells = cells;
    int result = 0;
    for (size_t i = 0; i < plan->key_count && result == 0; i++)
        result = bpf_map_update_elem(bpf_map__fd(follower->skeleton->maps.targets), &plan->keys[i].key,
                                     &plan->keys[i].mark, BPF_ANY);
    for (uint32_t i = 0; i < plan->spare_targets && result == 0; i++)
        result = add_spare(follower, plan->targets - i);
    return result;
}

/* Does nothing for a program that this scope has no use for. */
static int attach(const struct bpf_program *program, struct bpf_link **link)
{
    if (*link || !bpf_program__autoload(program))
        return 0;
    *link = bpf_program__attach(program);
    return *link ? 0 : -errno;
}

static void detach(struct bpf_link **link)
{
    bpf_link__destroy(*link);
    *link = NULL;
}

/*
 * Exits are hooked first, so that no mark outlives its task. Forks come next, so that a thread is either
 * there to be found or inherits its mark.
 */
static int follow_tasks(struct shared_follower_bpf *skeleton)
{
    int result = attach(skeleton->progs.bpfscript_shared_exit, &skeleton->links.bpfscript_shared_exit);
    if (result < 0 ||
        (result = attach(skeleton->progs.bpfscript_shared_fork, &skeleton->links.bpfscript_shared_fork)) <
            0 ||
        (result = attach(skeleton->progs.bpfscript_shared_missed, &skeleton->links.bpfscript_shared_missed)) <
            0 ||
        (result = attach(skeleton->progs.bpfscript_shared_exec, &skeleton->links.bpfscript_shared_exec)) <
            0 ||
        (result = attach(skeleton->progs.bpfscript_shared_enlist, &skeleton->links.bpfscript_shared_enlist)) <
            0)
        return result;
    int walk = bpf_iter_create(bpf_link__fd(skeleton->links.bpfscript_shared_enlist));
    if (walk < 0)
        return walk;
    char nothing;
    /* The kernel pauses a walk that has written nothing after a million tasks. */
    while ((result = read(walk, &nothing, 1) < 0 ? -errno : 0) == -EAGAIN || result == -EINTR)
        continue;
    bs_close(&walk);
    detach(&skeleton->links.bpfscript_shared_enlist);
    return result;
}

static int set_up(struct bs_follower *follower, const struct bs_follower_plan *plan, struct bs_error *error)
{
    int result = load(follower, plan);
    if (result == 0)
        result = prepare_maps(follower, plan);
    if (result == 0)
        result = attach(follower->skeleton->progs.bpfscript_shared_mkdir,
                        &follower->skeleton->links.bpfscript_shared_mkdir);
    if (result == 0 && plan->scope == SHARED_TASKS)
        result = follow_tasks(follower->skeleton);
    if (result < 0)
        return bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN,
                              "cannot load the programs of shared counters");
    /* Asking is also what tells the programs where each event's counters are. */
    for (uint32_t event = 0; event < follower->events && result >= 0; event++)
        result = bs_follower_is_counting(follower, event, 0, error);
    return result;
}

struct bs_follower *bs_follower_open(const struct bs_follower_plan *plan, struct bs_error *error)
{
    if ((double)plan->targets * plan->columns * (double)plan->event_count > MAX_CELLS) {
        bs_fail(error, BS_LIMIT, "%u targets, %u CPUs and %zu shared events make more than %d counts",
                plan->targets, plan->columns, plan->event_count, MAX_CELLS);
        return NULL;
    }
    struct bs_follower *follower = calloc(1, sizeof(*follower) + plan->cpu_count * sizeof(*plan->cpus));
    if (!follower) {
        bs_fail_memory(error);
        return NULL;
    }
    follower->targets = plan->targets;
    follower->columns = plan->columns;
    follower->events = plan->event_count;
    follower->cpu_count = plan->cpu_count;
    memcpy(follower->cpus, plan->cpus, plan->cpu_count * sizeof(*plan->cpus));
    if (set_up(follower, plan, error) < 0) {
        bs_follower_free(follower);
        return NULL;
    }
    return follower;
}

/* The run interrupts whatever the CPU is doing, and has to be repeated if that was one of our hooks. */
static int flush_cpu(const struct bs_follower *follower, uint32_t cpu)
{
    for (int tries = 0; tries < FLUSH_TRIES; tries++) {
        LIBBPF_OPTS(bpf_test_run_opts, run, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
        int result =
            bpf_prog_test_run_opts(bpf_program__fd(follower->skeleton->progs.bpfscript_shared_flush), &run);
        if (result < 0 || run.retval == 0)
            return result == -ENXIO ? 0 : result;
        usleep(FLUSH_PAUSE_US);
    }
    return -EBUSY;
}

int bs_follower_flush(const struct bs_follower *follower, struct bs_error *error)
{
    for (size_t i = 0; i < follower->cpu_count; i++) {
        int result = flush_cpu(follower, follower->cpus[i]);
        if (result < 0)
            return bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN,
                                  "cannot read the shared counters of CPU %u", follower->cpus[i]);
    }
    return 0;
}

static int hook_switches(struct shared_follower_bpf *skeleton)
{
    int result = attach(skeleton->progs.bpfscript_shared_switch, &skeleton->links.bpfscript_shared_switch);
    if (result < 0 ||
        (result = attach(skeleton->progs.bpfscript_shared_move, &skeleton->links.bpfscript_shared_move)) < 0)
        return result;
    /* Older kernels lack this tracepoint. */
    result = attach(skeleton->progs.bpfscript_shared_resume, &skeleton->links.bpfscript_shared_resume);
    return result == -ENOENT ? 0 : result;
}

int bs_follower_count(struct bs_follower *follower, bool counting, struct bs_error *error)
{
    struct shared_follower_bpf *skeleton = follower->skeleton;
    int result = counting ? hook_switches(skeleton) : 0;
    if (result < 0)
        return bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN, "cannot start the shared counters");
    /* The hooks are in place for as long as any CPU counts, or a switch could pass unseen. */
    skeleton->bss->counting = counting;
    result = bs_follower_flush(follower, error);
    if (!counting) {
        detach(&skeleton->links.bpfscript_shared_switch);
        detach(&skeleton->links.bpfscript_shared_resume);
        detach(&skeleton->links.bpfscript_shared_move);
    }
    return result;
}

void bs_follower_add(const struct bs_follower *follower, uint32_t target, uint32_t column, uint32_t event,
                     struct bs_event_reading *sum)
{
    if (target - 1 >= follower->targets || column >= follower->columns || event >= follower->events)
        return;
    struct shared_cell cell =
        follower->cells[((target - 1) * follower->columns + column) * follower->events + event];
    sum->value += cell.count;
    sum->running += cell.running;
    sum->enabled += cell.running + cell.missed;
}

int bs_follower_take_new_cgroup(const struct bs_follower *follower, struct shared_new_cgroup *cgroup,
                                struct bs_error *error)
{
    int result =
        bpf_map_lookup_and_delete_elem(bpf_map__fd(follower->skeleton->maps.new_cgroups), NULL, cgroup);
    if (result < 0 && result != -ENOENT)
        return bs_fail_errno(error, result, "cannot read the list of new cgroups");
    return result == 0;
}

int bs_follower_unwatch(const struct bs_follower *follower, uint64_t id, struct bs_error *error)
{
    int result = bpf_map_delete_elem(bpf_map__fd(follower->skeleton->maps.targets), &id);
    return result < 0 ? bs_fail_errno(error, result, "cannot stop counting a cgroup") : 0;
}

int bs_follower_recycle(const struct bs_follower *follower, uint32_t target, uint32_t parent,
                        struct bs_error *error)
{
    if (target - 1 >= follower->targets || parent > follower->targets)
        return bs_fail(error, BS_BAD_DATA, "no such target of shared counters");
    size_t width = (size_t)follower->columns * follower->events;
    for (size_t i = 0; i < width; i++) {
        volatile struct shared_cell *from = &follower->cells[(target - 1) * width + i];
        if (parent != SHARED_NO_TARGET) {
            volatile struct shared_cell *to = &follower->cells[(parent - 1) * width + i];
            __sync_fetch_and_add(&to->count, from->count);
            __sync_fetch_and_add(&to->running, from->running);
            __sync_fetch_and_add(&to->missed, from->missed);
        }
        *from = (struct shared_cell){0};
    }
    int result = add_spare(follower, target);
    return result < 0 ? bs_fail_errno(error, result, "cannot make room for a new cgroup") : 0;
}

int bs_follower_is_counting(const struct bs_follower *follower, uint32_t event, uint32_t cpu,
                            struct bs_error *error)
{
    uint64_t arguments[] = {event, cpu};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
    int result = bpf_prog_test_run_opts(bpf_program__fd(follower->skeleton->progs.bpfscript_inspect), &run);
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN, "cannot examine a shared counter")
                      : run.retval != 0;
}

struct shared_losses bs_follower_losses(const struct bs_follower *follower)
{
    return follower->skeleton->bss->lost;
}

void bs_follower_free(struct bs_follower *follower)
{
    if (!follower)
        return;
    if (follower->cells)
        munmap((void *)follower->cells, cell_count(follower) * sizeof(struct shared_cell));
    shared_follower_bpf__destroy(follower->skeleton);
    free(follower);
}
