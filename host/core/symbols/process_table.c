#include "core/symbols/process_table.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "core/symbols/space_regions.h"
#include "core/symbols/space_scan.h"

void bs_process_move_to(struct bs_process *process, struct bs_process_queue *queue)
{
    if (process->queue)
        TAILQ_REMOVE(process->queue, process, link);
    if ((process->queue = queue))
        TAILQ_INSERT_TAIL(queue, process, link);
}

struct bs_image *bs_process_latest_image(const struct bs_address_space *space)
{
    while (!space->image && !space->is_forked && space->earlier)
        space = space->earlier;
    return space->image;
}

static void close_runtimes(struct bs_space_runtime *runtime)
{
    for (struct bs_space_runtime *next; runtime; runtime = next) {
        next = runtime->next;
        if (runtime->close)
            runtime->close(runtime->state);
        free(runtime);
    }
}

void bs_process_free_spaces(struct bs_address_spaces *spaces, struct bs_address_space *space)
{
    for (struct bs_address_space *earlier; space; space = earlier) {
        earlier = space->earlier;
        close_runtimes(space->runtimes);
        bs_space_regions_drop(space, BS_FOREVER);
        free(space->regions.items);
        free(space->unnamed.items);
        bs_process_root_release(space->root);
        bs_jit_names_free(space->jit_names);
        bs_space_scan_give_up(space);
        bs_images_release(&spaces->images, space->image);
        free(space);
    }
}

struct bs_address_space *bs_process_begin_space(struct bs_process *process,
                                                const struct bs_address_space *model, uint64_t time,
                                                struct bs_error *error)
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
        bs_space_scan_give_up(process->space);
    process->ended = BS_FOREVER;
    return process->space = space;
}

struct bs_process *bs_process_table_find(struct bs_address_spaces *spaces, pid_t pid)
{
    return bs_hash_table_find(&spaces->processes, &pid, sizeof(pid));
}

void bs_process_table_remove(struct bs_address_spaces *spaces, struct bs_process *process)
{
    bs_process_move_to(process, NULL);
    bs_process_free_spaces(spaces, process->space);
    bs_hash_table_remove(&spaces->processes, process, sizeof(*process));
}

struct bs_process *bs_process_table_get(struct bs_address_spaces *spaces, pid_t pid, struct bs_error *error)
{
    size_t extra = sizeof(struct bs_process) - sizeof(pid);
    struct bs_process *process = bs_hash_table_add(&spaces->processes, &pid, sizeof(pid), extra, SIZE_MAX);
    if (!process) {
        bs_fail_memory(error);
        return NULL;
    }
    bs_process_move_to(process, &spaces->changed);
    if (process->space)
        return process;
    process->looks_left = 1; /* its exit may be behind us already */
    if (bs_process_begin_space(process, NULL, 0, error))
        return process;
    bs_process_table_remove(spaces, process);
    return NULL;
}

bool bs_process_has_ended(pid_t pid)
{
    return kill(pid, 0) < 0 && errno == ESRCH;
}
