#include "core/symbols/address_spaces.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "core/symbols/proc.h"
#include "core/system/clock.h"

#define FOREVER UINT64_MAX

enum {
    SECOND = 1000000000,
    PERF_MAP_OPEN_INTERVAL = SECOND / 100
};

struct bs_process {
    pid_t pid;                      /* the key */
    struct bs_address_space *space; /* the present one */
    bool may_have_ended;
    uint64_t ended; /* by this time, or FOREVER */
    bool is_target; /* so it is followed from its next record on, even if its space is not yet */
};

static struct timespec file_time(uint64_t time)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t real = (uint64_t)(now.tv_sec * SECOND + now.tv_nsec) - bs_kernel_now() + time;
    return (struct timespec){(time_t)(real / SECOND), (long)(real % SECOND)};
}

/* Removes the regions that had been replaced by `time`. */
static void drop_regions(struct bs_address_space *space, uint64_t time)
{
    size_t kept = 0;
    for (size_t i = 0; i < space->regions.count; i++) {
        struct bs_region *region = &space->regions.items[i];
        if (region->until > time) {
            space->regions.items[kept++] = *region;
        } else {
            free(region->path);
            bs_module_release(region->module);
        }
    }
    if (kept < space->regions.count)
        bs_region_index_free(&space->index);
    space->regions.count = kept;
}

static void free_spaces(struct bs_address_space *space)
{
    for (struct bs_address_space *earlier; space; space = earlier) {
        earlier = space->earlier;
        drop_regions(space, FOREVER);
        free(space->regions.items);
        bs_process_root_release(space->root);
        bs_perf_map_free(space->perf_map);
        free(space);
    }
}

/* A new, empty space, which takes after `model` if there is one. */
static struct bs_address_space *begin_space(struct bs_process *process, const struct bs_address_space *model,
                                            uint64_t time, struct bs_error *error)
{
    struct bs_address_space *space = malloc(sizeof(*space));
    if (!space) {
        bs_fail_memory(error);
        return NULL;
    }
    *space = (struct bs_address_space){
        .earlier = process->space,
        .pid = process->pid,
        .tid = process->pid,
        .since = time,
        .start_time = model ? model->start_time : 0,
        .root = model ? bs_process_root_share(model->root) : NULL,
    };
    process->ended = FOREVER;
    return process->space = space;
}

static struct bs_process *find_process(struct bs_address_spaces *spaces, pid_t pid)
{
    return bs_hash_table_find(&spaces->processes, &pid, sizeof(pid));
}

static void remove_process(struct bs_address_spaces *spaces, struct bs_process *process)
{
    free_spaces(process->space);
    bs_hash_table_remove(&spaces->processes, process, sizeof(*process));
}

static struct bs_process *get_process(struct bs_address_spaces *spaces, pid_t pid, struct bs_error *error)
{
    size_t extra = sizeof(struct bs_process) - sizeof(pid);
    struct bs_process *process = bs_hash_table_add(&spaces->processes, &pid, sizeof(pid), extra, SIZE_MAX);
    if (!process) {
        bs_fail_memory(error);
        return NULL;
    }
    if (process->space)
        return process;
    process->may_have_ended = true; /* its exit may be behind us already */
    if (begin_space(process, NULL, 0, error))
        return process;
    remove_process(spaces, process);
    return NULL;
}

/* Copies the path and shares the module. */
static int push_region(struct bs_address_space *space, struct bs_region region, struct bs_error *error)
{
    if (!(region.path = strdup(region.path)))
        return bs_fail_memory(error);
    struct bs_region *slot = BS_PUSH(&space->regions, error);
    if (!slot) {
        free(region.path);
        return -1;
    }
    bs_module_share(region.module);
    *slot = region;
    return 0;
}

static int add_region(struct bs_address_spaces *spaces, struct bs_address_space *space,
                      const struct bs_mapped *mapped, uint64_t since, struct bs_error *error)
{
    struct bs_region region = {mapped->start,        mapped->limit,  mapped->path[0] ? mapped->offset : 0,
                               (char *)mapped->path, .since = since, .until = FOREVER};
    region.serial = ++spaces->last_serial;
    if (bs_modules_acquire(&spaces->modules, mapped, space->root, &region.module, error) < 0)
        return -1;
    int result = push_region(space, region, error);
    bs_module_release(region.module);
    return result;
}

struct proc_scan {
    struct bs_address_spaces *spaces;
    struct bs_address_space *space;
};

static int add_scanned_region(void *context, const struct bs_mapped *mapped, struct bs_error *error)
{
    struct proc_scan *scan = context;
    return add_region(scan->spaces, scan->space, mapped, 0, error);
}

static int follow(struct bs_address_spaces *spaces, struct bs_process *process, struct bs_error *error)
{
    struct bs_address_space *space = process->space;
    process->is_target = true;
    if (space->is_followed)
        return 0;
    space->is_followed = true;
    space->tid = bs_proc_living_thread(space->pid);
    bs_process_root_update(&space->root, space->tid);
    int result = bs_proc_mappings(space->tid, add_scanned_region, &(struct proc_scan){spaces, space}, error);
    space->seen = bs_kernel_now();
    for (size_t i = 0; i < space->regions.count; i++)
        space->regions.items[i].seen = space->seen;
    return result < 0 ? -1 : 1;
}

int bs_address_spaces_follow(struct bs_address_spaces *spaces, pid_t pid, struct bs_error *error)
{
    struct bs_process *process = get_process(spaces, pid, error);
    return process ? follow(spaces, process, error) : -1;
}

/* The present space of `pid` if it is to be followed, or else NULL. */
static int target_space(struct bs_address_spaces *spaces, pid_t pid, struct bs_address_space **space,
                        struct bs_error *error)
{
    struct bs_process *process = find_process(spaces, pid);
    *space = NULL;
    if (pid <= 0 || !(spaces->follows_all || (process && process->is_target)))
        return 0;
    if (!(process = get_process(spaces, pid, error)) || follow(spaces, process, error) < 0)
        return -1;
    *space = process->space;
    return 0;
}

static void open_perf_map(struct bs_address_space *space, uint64_t time)
{
    if (!space->perf_map && !(space->perf_map = bs_perf_map_new(space->pid, space->start_time)))
        return;
    space->perf_map_opened = time;
    bs_perf_map_open(space->perf_map, space->tid, space->root);
}

/* A JIT compiler flips the same pages between writable and executable all the time, and each flip is a
 * record. */
static bool repeats_anonymous(const struct bs_address_space *space, const struct bs_mapped *mapped)
{
    for (size_t i = space->regions.count; !mapped->path[0] && i-- > 0;) {
        const struct bs_region *region = &space->regions.items[i];
        if (region->until != FOREVER || region->limit <= mapped->start || region->start >= mapped->limit)
            continue;
        if (region->path[0])
            return false;
        if (region->start <= mapped->start && region->limit >= mapped->limit)
            return true;
    }
    return false;
}

int bs_address_spaces_map(struct bs_address_spaces *spaces, pid_t pid, struct bs_mapped *mapped,
                          uint64_t time, struct bs_error *error)
{
    struct bs_address_space *space;
    if (target_space(spaces, pid, &space, error) < 0)
        return -1;
    if (!space)
        return 0;
    if (!mapped->path[0] && time > space->perf_map_opened + PERF_MAP_OPEN_INTERVAL)
        open_perf_map(space, bs_kernel_now());
    if (repeats_anonymous(space, mapped))
        return 0;
    for (size_t i = 0; i < space->regions.count; i++) {
        struct bs_region *region = &space->regions.items[i];
        /* What /proc showed afterwards was this mapping or a later one, and says nothing of earlier times. */
        if (region->until == FOREVER && region->start >= mapped->start && region->limit <= mapped->limit)
            region->until = region->seen > time ? 0 : time;
    }
    bs_process_root_update(&space->root, mapped->tid);
    mapped->when = file_time(time);
    return add_region(spaces, space, mapped, time, error);
}

int bs_address_spaces_fork(struct bs_address_spaces *spaces, pid_t parent, pid_t pid, uint64_t time,
                           struct bs_error *error)
{
    struct bs_address_space *model, *space;
    if (target_space(spaces, parent, &model, error) < 0)
        return -1;
    struct bs_process *process = get_process(spaces, pid, error);
    if (!process || !(space = begin_space(process, model, time, error)))
        return -1;
    /* A target may have been named to us before we read of its fork. */
    process->is_target = model || space->earlier->seen > time;
    space->start_time = file_time(time).tv_sec;
    space->is_followed = model && model->regions.count;
    for (size_t i = 0; model && i < model->regions.count; i++)
        if (model->regions.items[i].until == FOREVER &&
            push_region(space, model->regions.items[i], error) < 0)
            return -1;
    return 0;
}

/* /proc was read after an exec that we did not know of yet, and children may have got copies since. */
static void discard_proc_regions(struct bs_address_spaces *spaces, uint64_t seen)
{
    struct bs_process *process;
    BS_HASH_TABLE_FOR_EACH (&spaces->processes, process)
        for (struct bs_address_space *space = process->space; space; space = space->earlier)
            for (size_t i = 0; i < space->regions.count; i++)
                if (space->regions.items[i].seen == seen)
                    space->regions.items[i].until = 0;
}

int bs_address_spaces_exec(struct bs_address_spaces *spaces, pid_t pid, uint64_t time, struct bs_error *error)
{
    struct bs_process *process = get_process(spaces, pid, error);
    if (!process)
        return -1;
    if (process->space->seen > time)
        discard_proc_regions(spaces, process->space->seen);
    if (!begin_space(process, process->space, time, error))
        return -1;
    process->space->is_followed = spaces->follows_all || process->is_target;
    return 0;
}

void bs_address_spaces_exit(struct bs_address_spaces *spaces, pid_t pid)
{
    struct bs_process *process = find_process(spaces, pid);
    if (process)
        process->may_have_ended = true;
}

static bool has_ended(pid_t pid)
{
    return kill(pid, 0) < 0 && errno == ESRCH;
}

int bs_address_spaces_invalidate(struct bs_address_spaces *spaces, uint64_t time, struct bs_error *error)
{
    struct bs_process *process;
    BS_HASH_TABLE_FOR_EACH (&spaces->processes, process) {
        process->may_have_ended = true;
        if (process->space->is_followed && !has_ended(process->pid) &&
            !begin_space(process, process->space, time, error))
            return -1;
    }
    return 0;
}

struct bs_address_space *bs_address_spaces_at(struct bs_address_spaces *spaces, pid_t pid, uint64_t time)
{
    struct bs_process *process = find_process(spaces, pid);
    struct bs_address_space *space = process ? process->space : NULL;
    while (space && space->since > time)
        space = space->earlier;
    return space;
}

const struct bs_region *bs_address_space_region(struct bs_address_space *space, uint64_t address,
                                                uint64_t time)
{
    return bs_region_index_find(&space->index, space->regions.items, space->regions.count, address, time);
}

const char *bs_address_space_jit_name(struct bs_address_space *space, uint64_t address, uint64_t time)
{
    if (time >= space->perf_map_read) {
        space->perf_map_read = bs_kernel_now();
        open_perf_map(space, space->perf_map_read);
        if (space->perf_map)
            bs_perf_map_read(space->perf_map);
    }
    return space->perf_map ? bs_perf_map_find(space->perf_map, address) : NULL;
}

static void forget_history(struct bs_process *process, uint64_t time)
{
    for (struct bs_address_space *space = process->space; space; space = space->earlier) {
        drop_regions(space, time < FOREVER ? time : FOREVER - 1);
        if (space->since <= time) {
            free_spaces(space->earlier);
            space->earlier = NULL;
        }
    }
}

void bs_address_spaces_forget(struct bs_address_spaces *spaces, uint64_t time)
{
    struct bs_process *process;
    BS_HASH_TABLE_FOR_EACH (&spaces->processes, process) {
        /* Records tell only of threads, and a process can outlive its first. */
        if (process->may_have_ended && process->ended == FOREVER && has_ended(process->pid))
            process->ended = bs_kernel_now();
        if (process->ended >= time)
            forget_history(process, time);
        else
            remove_process(spaces, process);
    }
    bs_modules_trim(&spaces->modules);
}

void bs_address_spaces_free(struct bs_address_spaces *spaces)
{
    struct bs_process *process;
    BS_HASH_TABLE_FOR_EACH (&spaces->processes, process)
        free_spaces(process->space);
    bs_hash_table_free(&spaces->processes);
    bs_modules_free(&spaces->modules);
}
