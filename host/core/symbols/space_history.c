/* Forgets the regions, spaces and processes that no sample can need any more. */
#include "core/symbols/late_names.h"
#include "core/symbols/process_table.h"
#include "core/symbols/space_regions.h"
#include "core/system/clock.h"

/* An exit can be missed, so each round also looks at this many quiet processes, in turn. */
enum {
    QUIET_LOOKS = 16
};

/* Says whether some is left. */
static bool forget_history(struct bs_address_spaces *spaces, struct bs_process *process, uint64_t time)
{
    struct bs_address_space *space = process->space;
    do {
        bs_space_regions_drop(space, time < BS_FOREVER ? time : BS_FOREVER - 1);
        if (space->since <= time) {
            bs_process_free_spaces(spaces, space->earlier);
            space->earlier = NULL;
        }
    } while ((space = space->earlier));
    for (size_t i = 0; i < process->space->regions.count; i++)
        if (process->space->regions.items[i].until != BS_FOREVER)
            return true;
    return process->space->earlier != NULL;
}

/* Those that have ended do not count, so it keeps up however many there are. */
static void look_at_quiet_processes(struct bs_address_spaces *spaces)
{
    struct bs_process *process, *first_alive = NULL;
    for (int alive = 0; alive < QUIET_LOOKS && (process = TAILQ_FIRST(&spaces->quiet)) != first_alive;) {
        if (bs_process_has_ended(process->pid)) {
            process->ended = bs_kernel_now();
            bs_process_move_to(process, &spaces->changed);
        } else {
            first_alive = alive++ ? first_alive : process;
            bs_process_move_to(process, &spaces->quiet);
        }
    }
}

static void forget_process(struct bs_address_spaces *spaces, struct bs_process *process, uint64_t time)
{
    /* Records tell only of threads, and a process can outlive its first. */
    if (process->looks_left && process->ended == BS_FOREVER && bs_process_has_ended(process->pid))
        process->ended = bs_kernel_now();
    process->looks_left -= process->looks_left > 0;
    if (process->ended < time) {
        bs_late_names_look(spaces, process->space);
        bs_process_table_remove(spaces, process);
    } else if (!forget_history(spaces, process, time) && !process->looks_left &&
               process->ended == BS_FOREVER) {
        bs_process_move_to(process, &spaces->quiet);
    }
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
