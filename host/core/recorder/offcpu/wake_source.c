#include "core/recorder/offcpu/wake_source.h"

#include <stdbool.h>
#include <string.h>

#include "core/symbols/kernel_symbolizer.h"

/* Each is the start of a name, since compilers add endings such as ".part.0". */
static const char *const TIMERS[] = {"hrtimer_wakeup", "__hrtimer_run_queues", "hrtimer_interrupt",
                                     "call_timer_fn",  "run_timer_softirq",    NULL};
static const char *const LOCAL_DELIVERY[] = {"process_backlog", NULL};
static const char *const SENDING[] = {"__dev_queue_xmit", "ip_finish_output", "ip6_finish_output", NULL};

/* The position of the first frame from `start` on that has one of the names, or `count`. */
static size_t find(const struct bs_frame *frames, size_t start, size_t count, const char *const *names)
{
    for (size_t i = start; i < count; i++)
        for (const char *const *name = names; frames[i].name && *name; name++)
            if (frames[i].name[0] == **name && !strncmp(frames[i].name, *name, strlen(*name)))
                return i;
    return count;
}

enum bs_wake_source bs_wake_source_of(const struct bs_frame *frames, size_t *count)
{
    size_t all = *count, entry = 0;
    if (!all || !frames[0].name || frames[0].name[0] == '[')
        return BS_WOKEN_BY_UNKNOWN;
    while (entry < all && !bs_frame_is_interrupt(&frames[entry]))
        entry++;
    if (entry == all) {
        /* A softirq runs on whichever thread lets it. Only a packet to this machine is that thread's own
         * work. */
        entry = 0;
        while (entry < all && !bs_frame_is_softirq(&frames[entry]))
            entry++;
        if (entry == all ||
            (find(frames, 0, entry, LOCAL_DELIVERY) < entry && find(frames, entry, all, SENDING) < all))
            return BS_WOKEN_BY_THREAD;
    }
    *count = entry + 1;
    return find(frames, 0, entry, TIMERS) < entry ? BS_WOKEN_BY_TIMER : BS_WOKEN_BY_INTERRUPT;
}
