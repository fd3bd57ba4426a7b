#include "core/symbols/address_spaces.h"

#include "core/symbols/late_names.h"
#include "core/symbols/process_table.h"
#include "core/symbols/space_regions.h"
#include "core/symbols/space_scan.h"
#include "core/system/clock.h"

/* A process is there until its parent has waited for it, so after an exit we look this many times. */
enum {
    LOOKS_AFTER_EXIT = 10
};

int bs_address_spaces_open(struct bs_address_spaces *spaces, const char *symfs,
                           const struct bs_image_options *images, struct bs_error *error)
{
    TAILQ_INIT(&spaces->changed);
    TAILQ_INIT(&spaces->quiet);
    bs_images_open(&spaces->images, images);
    if (bs_modules_open(&spaces->modules, &spaces->requests, symfs, error) < 0)
        return -1;
    return bs_requests_open(&spaces->requests, error);
}

static int follow(struct bs_address_spaces *spaces, struct bs_process *process, struct bs_error *error)
{
    process->is_target = true;
    return process->space->is_followed ? 0 : bs_space_scan_begin(spaces, process->space, error);
}

int bs_address_spaces_follow(struct bs_address_spaces *spaces, pid_t pid, struct bs_error *error)
{
    struct bs_process *process = bs_process_table_find(spaces, pid);
    return process || (process = bs_process_table_get(spaces, pid, error)) ? follow(spaces, process, error)
                                                                           : -1;
}

bool bs_address_spaces_is_target(struct bs_address_spaces *spaces, pid_t pid)
{
    if (pid <= 0 || spaces->follows_all)
        return pid > 0;
    const struct bs_process *process = bs_process_table_find(spaces, pid);
    return process && process->is_target;
}

/* The present space of `pid` if it is to be followed, or else NULL. */
static int target_space(struct bs_address_spaces *spaces, pid_t pid, struct bs_address_space **space,
                        struct bs_error *error)
{
    *space = NULL;
    if (!bs_address_spaces_is_target(spaces, pid))
        return 0;
    struct bs_process *process = bs_process_table_get(spaces, pid, error);
    if (!process || follow(spaces, process, error) < 0)
        return -1;
    *space = process->space;
    return 0;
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
        bs_space_scan_give_up(space);
        return 0;
    }
    bs_images_map(&spaces->images, space->image, mapped->path);
    mapped->when = bs_file_time_of(time);
    if (bs_space_regions_map(spaces, space, mapped, time, error) < 0)
        return -1;
    if (!mapped->path[0] && space->jit_names)
        bs_jit_names_expect(space->jit_names, space->tid, &space->root, time);
    return 0;
}

int bs_address_spaces_fork(struct bs_address_spaces *spaces, pid_t parent, pid_t pid, uint64_t time,
                           struct bs_error *error)
{
    struct bs_address_space *model, *space;
    if (target_space(spaces, parent, &model, error) < 0)
        return -1;
    struct bs_process *process = bs_process_table_get(spaces, pid, error);
    if (!process || !(space = bs_process_begin_space(process, model, time, error)))
        return -1;
    /* A target may have been named to us before we read of its fork. */
    process->is_target = model || space->earlier->seen > time;
    /* The command was forked before we listened, so its pid has come round again. */
    if (pid == spaces->images.options.command)
        spaces->images.options.command = 0;
    if (process->is_target)
        space->image = bs_images_fork(&spaces->images, model ? model->image : NULL, parent, pid, time);
    if (space->earlier->seen > time && space->earlier->image) {
        if (space->image)
            space->image->is_used = space->earlier->image->is_used;
        space->earlier->image->is_used = false;
    }
    space->is_forked = true;
    space->start_time = bs_file_time_of(time).tv_sec;
    space->is_followed = model && model->regions.count;
    for (size_t i = 0; model && i < model->regions.count; i++)
        if (model->regions.items[i].until == BS_FOREVER &&
            bs_space_regions_copy(spaces, space, model->regions.items[i], error) < 0)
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

int bs_address_spaces_exec(struct bs_address_spaces *spaces, pid_t pid, const char *comm, uint64_t time,
                           struct bs_error *error)
{
    struct bs_process *process = bs_process_table_get(spaces, pid, error);
    if (!process)
        return -1;
    if (process->space->seen > time) {
        discard_proc_regions(spaces, process->space->seen);
        bs_images_retract(&spaces->images, process->space->image);
    }
    const struct bs_image *earlier = bs_process_latest_image(process->space);
    if (!bs_process_begin_space(process, process->space, time, error))
        return -1;
    /* /proc may not have the process any more, and its new program can have written nothing before this. */
    if (!process->space->start_time)
        process->space->start_time = bs_file_time_of(time).tv_sec;
    process->space->is_followed = spaces->follows_all || process->is_target;
    if (process->space->is_followed)
        process->space->image = bs_images_exec(&spaces->images, earlier, pid, comm);
    return 0;
}

void bs_address_spaces_exit(struct bs_address_spaces *spaces, pid_t pid)
{
    struct bs_process *process = bs_process_table_find(spaces, pid);
    if (!process)
        return;
    process->looks_left = LOOKS_AFTER_EXIT;
    bs_process_move_to(process, &spaces->changed);
}

int bs_address_spaces_invalidate(struct bs_address_spaces *spaces, uint64_t time, struct bs_error *error)
{
    struct bs_process *process;
    BS_HASH_TABLE_FOR_EACH (&spaces->processes, process) {
        process->looks_left = 1;
        bs_process_move_to(process, &spaces->changed);
        bs_space_scan_give_up(process->space);
        if (process->space->is_followed && !bs_process_has_ended(process->pid) &&
            !bs_process_begin_space(process, process->space, time, error))
            return -1;
    }
    return 0;
}

void bs_address_spaces_use_images(struct bs_address_spaces *spaces, pid_t pid)
{
    for (const struct bs_process *process; (process = bs_process_table_find(spaces, pid));) {
        pid = 0;
        for (struct bs_address_space *space = process->space; space; space = space->earlier) {
            if (space->image && !space->image->is_used) {
                space->image->is_used = true;
                pid = pid ? pid : space->image->parent;
            }
            if (space->is_forked)
                break;
        }
    }
}

struct bs_address_space *bs_address_spaces_at(struct bs_address_spaces *spaces, pid_t pid, uint64_t time)
{
    struct bs_process *process = bs_process_table_find(spaces, pid);
    struct bs_address_space *space = process ? process->space : NULL;
    while (space && space->since > time)
        space = space->earlier;
    return space;
}

void bs_address_spaces_close(struct bs_address_spaces *spaces)
{
    struct bs_process *process;
    BS_HASH_TABLE_FOR_EACH (&spaces->processes, process)
        bs_process_free_spaces(spaces, process->space);
    bs_images_forget(&spaces->images, BS_FOREVER);
    bs_hash_table_free(&spaces->processes);
    bs_late_names_forget(spaces);
    bs_requests_close(&spaces->requests);
    bs_modules_close(&spaces->modules);
}
