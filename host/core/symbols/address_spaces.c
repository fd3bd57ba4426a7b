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
    /* A process is there until its parent has waited for it, so after an exit we look this many times. */
    LOOKS_AFTER_EXIT = 10,
    /* In case that took longer, we also look at this many quiet processes each time, in turn. */
    QUIET_LOOKS = 16,
};

struct bs_process {
    pid_t pid;                      /* the key */
    struct bs_address_space *space; /* the present one */
    struct bs_process_queue *queue;
    TAILQ_ENTRY(bs_process) link;
    unsigned looks_left; /* at whether it has ended */
    uint64_t ended;      /* by this time, or FOREVER */
    bool is_target;      /* so it is followed from its next record on, even if its space is not yet */
};

struct bs_scan_request {
    struct bs_request request;
    /* For `finish` alone. The space is NULL once the answer would be out of date. */
    struct bs_address_spaces *spaces;
    struct bs_address_space *space;
    pid_t tid;
    bs_bytes maps;
};

int bs_address_spaces_open(struct bs_address_spaces *spaces, const char *symfs, struct bs_error *error)
{
    TAILQ_INIT(&spaces->changed);
    TAILQ_INIT(&spaces->quiet);
    if (bs_modules_open(&spaces->modules, &spaces->requests, symfs, error) < 0)
        return -1;
    return bs_requests_open(&spaces->requests, error);
}

static void move_to(struct bs_process *process, struct bs_process_queue *queue)
{
    if (process->queue)
        TAILQ_REMOVE(process->queue, process, link);
    if ((process->queue = queue))
        TAILQ_INSERT_TAIL(queue, process, link);
}

static void give_up_scan(struct bs_address_space *space)
{
    if (space->scan)
        space->scan->space = NULL;
    space->scan = NULL;
}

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
        bs_jit_names_free(space->jit_names);
        give_up_scan(space);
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
    if (process->space)
        give_up_scan(process->space);
    process->ended = FOREVER;
    return process->space = space;
}

static struct bs_process *find_process(struct bs_address_spaces *spaces, pid_t pid)
{
    return bs_hash_table_find(&spaces->processes, &pid, sizeof(pid));
}

static void remove_process(struct bs_address_spaces *spaces, struct bs_process *process)
{
    move_to(process, NULL);
    free_spaces(process->space);
    bs_hash_table_remove(&spaces->processes, process, sizeof(*process));
}

/* For a process that is about to change. */
static struct bs_process *get_process(struct bs_address_spaces *spaces, pid_t pid, struct bs_error *error)
{
    size_t extra = sizeof(struct bs_process) - sizeof(pid);
    struct bs_process *process = bs_hash_table_add(&spaces->processes, &pid, sizeof(pid), extra, SIZE_MAX);
    if (!process) {
        bs_fail_memory(error);
        return NULL;
    }
    move_to(process, &spaces->changed);
    if (process->space)
        return process;
    process->looks_left = 1; /* its exit may be behind us already */
    if (begin_space(process, NULL, 0, error))
        return process;
    remove_process(spaces, process);
    return NULL;
}

static bool may_be_compiled_at_run_time(const struct bs_region *region)
{
    if (region->module)
        return bs_module_is_placeholder(region->module);
    return strcmp(region->path, "[vsyscall]") != 0;
}

/* Copies the path and shares the module. */
static int push_region(struct bs_address_spaces *spaces, struct bs_address_space *space,
                       struct bs_region region, struct bs_error *error)
{
    if (!space->jit_names && may_be_compiled_at_run_time(&region) &&
        !(space->jit_names = bs_jit_names_new(&spaces->requests, space->pid, space->start_time)))
        return bs_fail_memory(error);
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
    if (bs_modules_acquire(&spaces->modules, space->pid, mapped, &space->root, &region.module, error) < 0)
        return -1;
    if (region.module)
        region.serial = bs_module_region_serial(region.module, mapped, region.serial);
    int result = push_region(spaces, space, region, error);
    bs_module_release(region.module);
    return result;
}

static void scan_proc(struct bs_job *job)
{
    struct bs_scan_request *scan = (struct bs_scan_request *)job;
    scan->tid = bs_proc_living_thread(scan->tid);
    bs_request_root(&scan->request, scan->tid);
    bs_proc_maps(scan->tid, &scan->maps);
}

static int finish_scan(struct bs_request *request, struct bs_error *error)
{
    struct bs_scan_request *scan = (struct bs_scan_request *)request;
    struct bs_address_space *space = scan->space;
    if (space)
        space->scan = NULL;
    if (!space || !request->has_run)
        return 0;
    space->is_followed = true;
    space->tid = scan->tid;
    bs_request_take_root(request, &space->root);
    struct bs_mapped mapped = {.tid = scan->tid, .when = file_time(bs_kernel_now())};
    int result = 0;
    for (size_t position = 0; result == 0 && bs_proc_next_mapping(&scan->maps, &position, &mapped);)
        result = add_region(scan->spaces, space, &mapped, 0, error);
    space->seen = bs_kernel_now();
    for (size_t i = 0; i < space->regions.count; i++)
        space->regions.items[i].seen = space->seen;
    return result;
}

static void free_scan(struct bs_job *job)
{
    free(((struct bs_scan_request *)job)->maps.items);
    free(job);
}

static int follow(struct bs_address_spaces *spaces, struct bs_process *process, struct bs_error *error)
{
    static const struct bs_request_type type = {sizeof(struct bs_scan_request), scan_proc, finish_scan,
                                                free_scan};
    struct bs_address_space *space = process->space;
    process->is_target = true;
    if (space->is_followed)
        return 0;
    struct bs_subject subject = {BS_OF_PROCESS, (uint64_t)space->pid, 0};
    struct bs_scan_request *scan = bs_requests_begin(&spaces->requests, &type, subject, space->root);
    if (!scan)
        return 0;
    scan->spaces = spaces;
    scan->space = space;
    scan->tid = space->pid;
    space->scan = scan;
    return bs_requests_make(&spaces->requests, &scan->request, error) < 0 ? -1 : space->is_followed;
}

int bs_address_spaces_follow(struct bs_address_spaces *spaces, pid_t pid, struct bs_error *error)
{
    struct bs_process *process = find_process(spaces, pid);
    return process || (process = get_process(spaces, pid, error)) ? follow(spaces, process, error) : -1;
}

bool bs_address_spaces_is_target(struct bs_address_spaces *spaces, pid_t pid)
{
    if (pid <= 0 || spaces->follows_all)
        return pid > 0;
    const struct bs_process *process = find_process(spaces, pid);
    return process && process->is_target;
}

/* The present space of `pid` if it is to be followed, or else NULL. */
static int target_space(struct bs_address_spaces *spaces, pid_t pid, struct bs_address_space **space,
                        struct bs_error *error)
{
    *space = NULL;
    if (!bs_address_spaces_is_target(spaces, pid))
        return 0;
    struct bs_process *process = get_process(spaces, pid, error);
    if (!process || follow(spaces, process, error) < 0)
        return -1;
    *space = process->space;
    return 0;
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

static void end_covered_regions(struct bs_address_space *space, const struct bs_mapped *mapped, uint64_t time)
{
    for (size_t i = 0; i < space->regions.count; i++) {
        struct bs_region *region = &space->regions.items[i];
        /* What /proc showed afterwards was this mapping or a later one, and says nothing of earlier times. */
        if (region->until == FOREVER && region->start >= mapped->start && region->limit <= mapped->limit)
            region->until = region->seen > time ? 0 : time;
    }
}

int bs_address_spaces_map(struct bs_address_spaces *spaces, pid_t pid, struct bs_mapped *mapped,
                          uint64_t time, struct bs_error *error)
{
    struct bs_address_space *space;
    if (target_space(spaces, pid, &space, error) < 0)
        return -1;
    if (!space)
        return 0;
    if (!space->is_followed) {
        give_up_scan(space);
        return 0;
    }
    mapped->when = file_time(time);
    if (!repeats_anonymous(space, mapped)) {
        end_covered_regions(space, mapped, time);
        if (add_region(spaces, space, mapped, time, error) < 0)
            return -1;
    }
    if (!mapped->path[0])
        bs_jit_names_expect(space->jit_names, space->tid, &space->root, time);
    return 0;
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
            push_region(spaces, space, model->regions.items[i], error) < 0)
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
    if (!process)
        return;
    process->looks_left = LOOKS_AFTER_EXIT;
    move_to(process, &spaces->changed);
}

static bool has_ended(pid_t pid)
{
    return kill(pid, 0) < 0 && errno == ESRCH;
}

int bs_address_spaces_invalidate(struct bs_address_spaces *spaces, uint64_t time, struct bs_error *error)
{
    struct bs_process *process;
    BS_HASH_TABLE_FOR_EACH (&spaces->processes, process) {
        process->looks_left = 1;
        move_to(process, &spaces->changed);
        give_up_scan(process->space);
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
    return space->jit_names ? bs_jit_names_find(space->jit_names, space->tid, &space->root, address, time)
                            : NULL;
}

/* Says whether some is left. */
static bool forget_history(struct bs_process *process, uint64_t time)
{
    struct bs_address_space *space = process->space;
    do {
        drop_regions(space, time < FOREVER ? time : FOREVER - 1);
        if (space->since <= time) {
            free_spaces(space->earlier);
            space->earlier = NULL;
        }
    } while ((space = space->earlier));
    for (size_t i = 0; i < process->space->regions.count; i++)
        if (process->space->regions.items[i].until != FOREVER)
            return true;
    return process->space->earlier != NULL;
}

/* Those that have ended do not count, so it keeps up however many there are. */
static void look_at_quiet_processes(struct bs_address_spaces *spaces)
{
    struct bs_process *process, *first_alive = NULL;
    for (int alive = 0; alive < QUIET_LOOKS && (process = TAILQ_FIRST(&spaces->quiet)) != first_alive;) {
        if (has_ended(process->pid)) {
            process->ended = bs_kernel_now();
            move_to(process, &spaces->changed);
        } else {
            first_alive = alive++ ? first_alive : process;
            move_to(process, &spaces->quiet);
        }
    }
}

static void forget_process(struct bs_address_spaces *spaces, struct bs_process *process, uint64_t time)
{
    /* Records tell only of threads, and a process can outlive its first. */
    if (process->looks_left && process->ended == FOREVER && has_ended(process->pid))
        process->ended = bs_kernel_now();
    process->looks_left -= process->looks_left > 0;
    if (process->ended < time)
        remove_process(spaces, process);
    else if (!forget_history(process, time) && !process->looks_left && process->ended == FOREVER)
        move_to(process, &spaces->quiet);
}

void bs_address_spaces_forget(struct bs_address_spaces *spaces, uint64_t time)
{
    look_at_quiet_processes(spaces);
    for (struct bs_process *process = TAILQ_FIRST(&spaces->changed), *next; process; process = next) {
        next = TAILQ_NEXT(process, link);
        forget_process(spaces, process, time);
    }
    bs_modules_trim(&spaces->modules);
}

void bs_address_spaces_close(struct bs_address_spaces *spaces)
{
    struct bs_process *process;
    BS_HASH_TABLE_FOR_EACH (&spaces->processes, process)
        free_spaces(process->space);
    bs_hash_table_free(&spaces->processes);
    bs_requests_close(&spaces->requests);
    bs_modules_close(&spaces->modules);
}
