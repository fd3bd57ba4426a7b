#include "core/recorder/offcpu/wall_profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const MARK_NAMES[BS_MARKS] = {"[lost]", "[filtered]", "[unsampled]", "[new thread]"};

static int open_table(struct bs_wall_profile *profile, struct bs_error *error)
{
    struct bs_stack_table *table = bs_stack_table_open(profile->table_bytes, error);
    if (!table)
        return -1;
    profile->table = table;
    for (size_t i = 0; i < BS_MARKS; i++) {
        struct bs_stack_draft draft = {0};
        bs_stack_table_extend(table, &draft, &(struct bs_frame){.kind = BS_FRAME_MARK, .name = MARK_NAMES[i]},
                              1);
        profile->marks[i] = bs_stack_table_intern_stack(table, &draft);
    }
    return 0;
}

int bs_wall_profile_open(struct bs_wall_profile *profile, const struct bs_wall_profile_options *options,
                         struct bs_error *error)
{
    profile->table_bytes = options->table_bytes;
    profile->max_waits = options->wait_bytes / sizeof(struct bs_long_wait);
    profile->room = options->weight_bytes;
    profile->states = options->states | 1U << OFFCPU_RUNNING;
    profile->min_wait = options->min_wait;
    profile->threshold = options->threshold;
    if (options->cgroup_mount && !(profile->cgroups = bs_cgroup_names_open(options->cgroup_mount, error)))
        return -1;
    return open_table(profile, error);
}

void bs_wall_profile_close(struct bs_wall_profile *profile)
{
    bs_stack_table_close(profile->table);
    bs_cgroup_names_close(profile->cgroups);
    free(profile->waits.items);
    free(profile->late.items);
}

static bool keeps_stacks(const struct bs_wall_profile *profile, enum offcpu_state state)
{
    return profile->states >> state & 1;
}

const char *bs_wall_profile_comm(struct bs_wall_profile *profile, const struct offcpu_thread *thread)
{
    char comm[sizeof(thread->comm) + 1] = "";
    return bs_stack_table_intern_string(profile->table, memcpy(comm, thread->comm, sizeof(thread->comm)));
}

static struct bs_row_key key_of(struct bs_wall_profile *profile, const struct bs_wall_entry *entry)
{
    struct bs_row_key key = {.stack = profile->marks[BS_MARK_FILTERED], .state = entry->state};
    if (keeps_stacks(profile, entry->state)) {
        key.stack = entry->stack;
        key.waker_stack = entry->waker.stack;
        key.waker_comm = entry->waker.comm;
        key.waker_pid = entry->waker.pid;
        key.waker_tid = entry->waker.tid;
    }
    const struct offcpu_thread *thread = entry->thread;
    if (thread) {
        key.comm = bs_wall_profile_comm(profile, thread);
        key.cgroup = bs_stack_table_intern_string(profile->table,
                                                  bs_cgroup_names_find(profile->cgroups, thread->cgroup));
        key.pid = thread->pid;
        key.tid = thread->tid;
    }
    return key;
}

void bs_wall_profile_add(struct bs_wall_profile *profile, const struct bs_wall_entry *entry, double share)
{
    uint64_t total = llround(fmax(entry->total, 0));
    if (!total)
        return;
    struct bs_row_key key = key_of(profile, entry);
    struct bs_sums sums = {total, entry->count, llround(entry->longest), entry->estimated};
    struct bs_error ignored;
    struct bs_late_row *late = share < 1 ? BS_PUSH(&profile->late, &ignored) : NULL;
    if (late) {
        sums.total = llround((double)total * share);
        *late = (struct bs_late_row){key, sums};
        late->sums.total = total - sums.total;
        late->sums.count = sums.total ? 0 : sums.count;
    }
    if (sums.total)
        bs_stack_table_add(profile->table, &key, &sums);
}

void bs_wall_profile_keep_wait(struct bs_wall_profile *profile, const struct bs_wall_entry *entry,
                               struct bs_long_wait wait)
{
    if (wait.end == wait.begin || !keeps_stacks(profile, entry->state))
        return;
    struct bs_error ignored;
    struct bs_long_wait *kept =
        profile->waits.count < profile->max_waits ? BS_PUSH(&profile->waits, &ignored) : NULL;
    if (!kept) {
        profile->waits_dropped++;
        return;
    }
    *kept = wait;
    kept->key = key_of(profile, entry);
    kept->late &= profile->in_snapshot;
}

const struct bs_stack *bs_wall_profile_join(struct bs_wall_profile *profile, const struct bs_stack *inner,
                                            const struct bs_stack *outer)
{
    struct bs_stack_draft draft;
    draft.depth = draft.lost = 0;
    const struct bs_stack *parts[] = {inner, outer};
    for (size_t part = 0; part < BS_LENGTH(parts); part++)
        for (size_t i = 0; parts[part] && i < parts[part]->depth && draft.depth < BS_MAX_DEPTH; i++)
            draft.frames[draft.depth++] = parts[part]->frames[i];
    if (inner == profile->marks[BS_MARK_LOST])
        return inner;
    return bs_stack_table_intern_stack(profile->table, &draft);
}

static void keep_waits(struct bs_wall_profile *profile,
                       bool (*kept)(struct bs_long_wait *wait, uint64_t snapshot_at))
{
    size_t count = 0;
    for (size_t i = 0; i < profile->waits.count; i++)
        if (kept(&profile->waits.items[i], profile->snapshot_at))
            profile->waits.items[count++] = profile->waits.items[i];
    profile->waits.count = count;
}

static bool has_ended(struct bs_long_wait *wait, uint64_t snapshot_at)
{
    (void)snapshot_at;
    wait->late = false;
    return !wait->open;
}

static bool clip_to_window(struct bs_long_wait *wait, uint64_t snapshot_at)
{
    wait->unfinished |= wait->end > snapshot_at;
    wait->open = false;
    if (wait->end > snapshot_at)
        wait->end = snapshot_at;
    return !wait->late && wait->begin < snapshot_at;
}

static bool ends_after_snapshot(struct bs_long_wait *wait, uint64_t snapshot_at)
{
    return !wait->open && wait->end > snapshot_at;
}

void bs_wall_profile_begin_snapshot(struct bs_wall_profile *profile, uint64_t time)
{
    bs_wall_profile_end_snapshot(profile);
    profile->in_snapshot = true;
    profile->snapshot_at = time;
}

void bs_wall_profile_end_snapshot(struct bs_wall_profile *profile)
{
    if (!profile->in_snapshot)
        return;
    for (size_t i = 0; i < profile->late.count; i++)
        bs_stack_table_add(profile->table, &profile->late.items[i].key, &profile->late.items[i].sums);
    profile->late.count = 0;
    keep_waits(profile, has_ended);
    profile->in_snapshot = false;
}

void bs_wall_profile_end_window(struct bs_wall_profile *profile)
{
    profile->late.count = 0;
    keep_waits(profile, clip_to_window);
}

void bs_wall_profile_move_stack(struct bs_wall_profile *profile, const struct bs_stack **stack)
{
    if (!*stack)
        return;
    struct bs_stack_draft draft;
    draft.depth = draft.lost = 0;
    for (size_t i = 0; i < (*stack)->depth; i++)
        bs_stack_table_extend(profile->table, &draft, (*stack)->frames[i], 1);
    *stack = bs_stack_table_intern_stack(profile->table, &draft);
}

static void move_key(struct bs_wall_profile *profile, struct bs_row_key *key)
{
    bs_wall_profile_move_stack(profile, &key->stack);
    bs_wall_profile_move_stack(profile, &key->waker_stack);
    key->comm = bs_stack_table_intern_string(profile->table, key->comm);
    key->cgroup = bs_stack_table_intern_string(profile->table, key->cgroup);
    key->waker_comm = bs_stack_table_intern_string(profile->table, key->waker_comm);
}

struct bs_stack_table *bs_wall_profile_reset(struct bs_wall_profile *profile, struct bs_error *error)
{
    struct bs_stack_table *old = profile->table;
    if (open_table(profile, error) < 0)
        return NULL;
    keep_waits(profile, ends_after_snapshot);
    for (size_t i = 0; i < profile->waits.count; i++)
        move_key(profile, &profile->waits.items[i].key);
    for (size_t i = 0; i < profile->late.count; i++)
        move_key(profile, &profile->late.items[i].key);
    profile->weights_full = false;
    return old;
}
