#include "cli/priority.h"

#include <linux/sched.h>
#include <linux/sched/types.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    NICE = -15, /* as for the sessions' own threads */
    FULL_CAPACITY = 1024
};

/* A child starts afresh under SCHED_FLAG_RESET_ON_FORK, so it would lose any of these that the user had set.
 */
static bool is_scheduled_as_usual(const struct sched_attr *current)
{
    bool is_clamped =
        current->sched_util_min != 0 || (current->sched_util_max && current->sched_util_max != FULL_CAPACITY);
    return current->sched_policy == SCHED_NORMAL && current->sched_nice == 0 && !is_clamped;
}

int cli_raise_priority(lua_State *L)
{
    struct sched_attr current = {0};
    const struct sched_attr raised = {
        .size = sizeof(raised),
        .sched_policy = SCHED_NORMAL,
        .sched_flags = SCHED_FLAG_RESET_ON_FORK,
        .sched_nice = NICE,
    };
    lua_pushboolean(L, syscall(__NR_sched_getattr, 0, &current, sizeof(current), 0) == 0 &&
                           is_scheduled_as_usual(&current) &&
                           syscall(__NR_sched_setattr, 0, &raised, 0) == 0);
    return 1;
}
