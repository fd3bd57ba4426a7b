#include "core/recorder/offcpu/other_ends.h"

#include <string.h>
#include <sys/param.h>

#include "core/system/clock.h"
#include "core/system/descriptors.h"

enum {
    MAX_ASKED = 16384,
    WALK_COST_FACTOR = 50, /* walks take one part in this many of a CPU */
    MILLISECOND = 1000000,
    SAVED_TIME = 50 * MILLISECOND,
    BORROWED_TIME = 950 * MILLISECOND,
    ANSWER_LIFE = 1000 * MILLISECOND,
    /* A new process may yet run another program or pass its descriptors on, and a new pipe may be passed on.
     */
    SETTLING_TIME = 100 * MILLISECOND,
};

/* The two youngest processes that have a file open. */
struct end_holders {
    struct offcpu_end youngest, next;
};

struct asked_end {
    uint64_t key;
    uint64_t first_asked, last_asked;
    uint64_t checked; /* when the last walk that looked for it began, or 0 */
    uint64_t gone;    /* when the first walk began that no longer found `known`, or 0 */
    struct end_holders known, seen;
};

static void stop_walking(struct bs_other_ends *ends)
{
    if (ends->is_walking)
        bs_close(&ends->iterator);
    ends->is_walking = false;
}

void bs_other_ends_clear(struct bs_other_ends *ends)
{
    stop_walking(ends);
    bs_hash_table_free(&ends->asked);
    *ends = (struct bs_other_ends){0};
}

static void walk_by(struct bs_other_ends *ends, uint64_t time)
{
    ends->due = ends->due ? MIN(ends->due, time) : time;
}

void bs_other_ends_ask(struct bs_other_ends *ends, uint64_t key, uint64_t now)
{
    size_t extra = sizeof(struct asked_end) - sizeof(key);
    struct asked_end *asked = bs_hash_table_add(&ends->asked, &key, sizeof(key), extra,
                                                ends->asked.count < MAX_ASKED ? SIZE_MAX : 0);
    if (!asked || !asked->checked || now > asked->checked + ANSWER_LIFE)
        walk_by(ends, now);
    if (!asked)
        return;
    asked->first_asked = asked->first_asked ? asked->first_asked : now;
    asked->last_asked = now;
}

static void consider(struct end_holders *holders, const struct offcpu_end *end)
{
    if (end->process.pid == holders->youngest.process.pid)
        return;
    if (!holders->youngest.process.pid || end->started_at > holders->youngest.started_at)
        *holders = (struct end_holders){*end, holders->youngest};
    else if (!holders->next.process.pid || end->started_at > holders->next.started_at)
        holders->next = *end;
}

static int read_ends(void *context, const void *items, size_t size, struct bs_error *error)
{
    (void)error;
    struct bs_other_ends *ends = context;
    for (const struct offcpu_end *end = items; size >= sizeof(*end); end++, size -= sizeof(*end)) {
        struct asked_end *asked = bs_hash_table_find(&ends->asked, &end->key, sizeof(end->key));
        if (asked && end->process.pid)
            consider(&asked->seen, end);
    }
    return 0;
}

static void take_answer(struct bs_other_ends *ends, struct asked_end *asked)
{
    uint64_t began = ends->walk_began;
    if (MAX(asked->first_asked, asked->seen.youngest.started_at) + SETTLING_TIME > began)
        walk_by(ends, began + SETTLING_TIME);
    asked->checked = began;
    if (asked->seen.youngest.process.pid) {
        asked->known = asked->seen;
        asked->gone = 0;
    } else if (!asked->gone) {
        asked->gone = began;
    }
}

/* A question that came during the walk is left to the next. Old ones go once room gets short. */
static void end_walk(struct bs_other_ends *ends, bool is_complete)
{
    stop_walking(ends);
    bool is_crowded = ends->asked.count > MAX_ASKED / 2;
    struct asked_end *asked;
    BS_HASH_TABLE_FOR_EACH (&ends->asked, asked) {
        if (is_complete && asked->first_asked <= ends->walk_began)
            take_answer(ends, asked);
        asked->seen = (struct end_holders){0};
        if (is_crowded && asked->last_asked + ANSWER_LIFE < ends->walk_began)
            bs_hash_table_remove(&ends->asked, asked, sizeof(*asked));
    }
}

static int walk_slice(struct bs_other_ends *ends, struct bs_probes *probes, uint64_t now,
                      struct bs_error *error)
{
    if (!ends->is_walking) {
        if ((ends->iterator = bs_probes_open_ends(probes, error)) < 0)
            return -1;
        ends->is_walking = true;
        ends->walk_began = now;
        ends->due = 0;
    }
    uint64_t cost = 0;
    struct bs_task_walk walk = {.handle = read_ends, .context = ends, .cost = &cost};
    int result = bs_probes_read_ends(probes, ends->iterator, walk, error);
    if (result == BS_WALK_ABANDONED)
        cost = bs_kernel_now() - now;
    ends->paid_until = MAX(ends->paid_until, now) + cost * WALK_COST_FACTOR;
    if (result != BS_WALK_GOES_ON)
        end_walk(ends, result == 0);
    return result < 0 ? -1 : 0;
}

int bs_other_ends_search(struct bs_other_ends *ends, struct bs_probes *probes, bool before_result,
                         struct bs_error *error)
{
    uint64_t credit = (uint64_t)WALK_COST_FACTOR * (SAVED_TIME + (before_result ? BORROWED_TIME : 0));
    for (uint64_t now = bs_kernel_now(), start = now; ends->paid_until < now + credit;) {
        /* A result does not wait for the second look at what is new, but takes it early. */
        if (!ends->is_walking &&
            (!ends->due || ends->walk_began >= start || (ends->due > now && !before_result)))
            break;
        if (walk_slice(ends, probes, now, error) < 0)
            return -1;
        now = bs_kernel_now();
        if (!before_result)
            break;
    }
    return 0;
}

struct offcpu_holder bs_other_ends_find(const struct bs_other_ends *ends, uint64_t key, uint32_t pid,
                                        uint64_t since)
{
    const struct asked_end *asked = bs_hash_table_find(&ends->asked, &key, sizeof(key));
    if (!asked || (asked->gone && asked->gone < since))
        return (struct offcpu_holder){0};
    const struct end_holders *known = &asked->known;
    return known->youngest.process.pid == pid && known->next.process.pid ? known->next.process
                                                                         : known->youngest.process;
}
