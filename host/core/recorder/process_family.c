#include "core/recorder/process_family.h"

#include <limits.h>
#include <stdlib.h>

#include "core/perf/comms.h"

/* The kernel's limit on pid_max. */
enum {
    TASK_IDS = 1 << 22
};

/* A bit for each id. */
struct bs_process_family {
    bool inherit;
    uint8_t processes[TASK_IDS / CHAR_BIT], threads[TASK_IDS / CHAR_BIT];
};

static bool has_bit(const uint8_t *bits, uint64_t id)
{
    return id < TASK_IDS && bits[id / CHAR_BIT] >> id % CHAR_BIT & 1;
}

/* Id 0 is that of all the tasks that our PID namespace does not see. */
static void set_bit(uint8_t *bits, uint64_t id, bool value)
{
    if (id > 0 && id < TASK_IDS && has_bit(bits, id) != value)
        bits[id / CHAR_BIT] ^= 1 << id % CHAR_BIT;
}

int bs_process_family_add(struct bs_process_family **family, const struct bs_target_set *targets,
                          struct bs_error *error)
{
    if (!*family && !(*family = calloc(1, sizeof(**family))))
        return bs_fail_memory(error);
    (*family)->inherit = targets->inherit;
    for (size_t i = 0; i < targets->count; i++) {
        const struct wanted_id *wanted = &targets->ids[i];
        if (wanted->kind != WANTED_CGROUP)
            set_bit(wanted->kind == WANTED_THREAD ? (*family)->threads : (*family)->processes, wanted->id,
                    true);
    }
    return 0;
}

/* A new task may have the id of a target that has ended. */
void bs_process_family_take(struct bs_process_family *family, const struct bs_record *record)
{
    if (record->type != PERF_RECORD_FORK)
        return;
    const struct bs_fork_record *fork = record->body;
    set_bit(family->threads, fork->tid, false);
    if (fork->pid == fork->tid)
        set_bit(family->processes, fork->pid,
                family->inherit && has_bit(family->processes, fork->parent_pid));
}

bool bs_process_family_has(const struct bs_process_family *family, const struct bs_record *sample)
{
    return has_bit(family->processes, sample->pid) || has_bit(family->threads, sample->tid);
}
