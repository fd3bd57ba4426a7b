#include "core/recorder/offcpu/wall_profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/timeline/fingerprint.h"

void bs_wall_profile_init(struct bs_wall_profile *profile, const struct bs_wall_profile_options *options)
{
    profile->max_waits = options->wait_bytes / sizeof(struct bs_long_wait);
    profile->room = options->weight_bytes;
    profile->states = options->states | 1U << OFFCPU_RUNNING;
    profile->min_wait = options->min_wait;
    profile->threshold = options->threshold;
    profile->has_wakers = options->has_wakers;
    profile->has_causes = options->has_causes;
}

void bs_wall_profile_free(struct bs_wall_profile *profile)
{
    free(profile->waits.items);
    free(profile->late.items);
}

static bool keeps_stacks(const struct bs_wall_profile *profile, enum offcpu_state state)
{
    return profile->states >> state & 1;
}

uint32_t bs_wall_profile_comm(struct bs_wall_profile *profile, const struct offcpu_thread *thread)
{
    char comm[sizeof(thread->comm) + 1] = "";
    return bs_stack_table_string(profile->table, memcpy(comm, thread->comm, sizeof(thread->comm)));
}

/* Time that has no stack has no known cause either. */
static struct bs_cause cause_of(struct bs_wall_profile *profile, const struct bs_wall_entry *entry)
{
    if (!profile->has_causes || entry->state == OFFCPU_RUNNING)
        return (struct bs_cause){0};
    bool is_runnable = entry->state == OFFCPU_PREEMPTED || entry->state == OFFCPU_QUEUED;
    struct bs_cause cause = is_runnable ? entry->causes.runnable : entry->causes.blocked;
    if (cause.text && keeps_stacks(profile, entry->state))
        return cause;
    return (struct bs_cause){.text = bs_stack_table_string(profile->table, is_runnable ? "CPU" : "unknown")};
}

struct bs_row_key bs_wall_profile_key(struct bs_wall_profile *profile, const struct bs_wall_entry *entry)
{
    struct bs_row_key key = {.stack = profile->table->marks[BS_MARK_FILTERED],
                             .labels.state = bs_state_label(entry->state)};
    if (keeps_stacks(profile, entry->state)) {
        key.stack = entry->stack;
        key.waker_stack = entry->waker.stack;
        key.labels.waker_comm = entry->waker.comm;
        key.labels.waker_pid = entry->waker.pid;
        key.labels.waker_tid = entry->waker.tid;
        key.labels.flags = entry->waker.stack || entry->waker.comm ? BS_HAS_WAKER : 0;
    }
    struct bs_cause cause = cause_of(profile, entry);
    key.labels.cause = cause.text;
    key.labels.holder_pid = cause.holder_pid;
    key.labels.holder_tid = cause.holder_tid;
    const struct offcpu_thread *thread = entry->thread;
    if (thread) {
        key.labels.comm = bs_wall_profile_comm(profile, thread);
        key.labels.cgroup =
            bs_stack_table_string(profile->table, bs_cgroup_names_find(profile->cgroups, thread->cgroup));
        key.labels.pid = thread->pid;
        key.labels.tid = thread->tid;
    }
    return key;
}

static uint64_t fingerprint_of(const struct bs_wall_profile *profile, struct bs_row_key key)
{
    const struct bs_sample_table *samples = profile->table->samples;
    return bs_fingerprint(samples, bs_fingerprint_stack(samples, key.stack), key.labels.cause);
}

void bs_wall_profile_note_own_stack(struct bs_wall_profile *profile, struct bs_wall_entry entry, uint64_t end)
{
    if (!profile->timeline)
        return;
    struct bs_timeline_entry note = {BS_ENTRY_OWN_STACK,
                                     .own_stack = {.serial = entry.thread->serial, .end = end}};
    note.own_stack.blocked = fingerprint_of(profile, bs_wall_profile_key(profile, &entry));
    entry.state = entry.state == OFFCPU_PREEMPTED ? OFFCPU_PREEMPTED : OFFCPU_QUEUED;
    note.own_stack.runnable = fingerprint_of(profile, bs_wall_profile_key(profile, &entry));
    bs_timeline_recorder_add(profile->timeline, &note);
}

/* Only the time of waits without a stack of their own has no longest wait. */
static void note_share(struct bs_wall_profile *profile, const struct bs_wall_entry *entry,
                       struct bs_row_key key)
{
    if (!profile->timeline || !entry->thread || entry->longest > 0 || entry->state == OFFCPU_RUNNING)
        return;
    struct bs_share_entry share = {
        .serial = entry->thread->serial,
        .bucket = entry->bucket,
        .is_runnable = entry->state == OFFCPU_PREEMPTED || entry->state == OFFCPU_QUEUED,
        .fingerprint = fingerprint_of(profile, key),
        .time = (uint64_t)round(entry->total),
    };
    bs_timeline_recorder_add(profile->timeline, &(struct bs_timeline_entry){BS_ENTRY_SHARE, .share = share});
}

void bs_wall_profile_add(struct bs_wall_profile *profile, const struct bs_wall_entry *entry, double share)
{
    double total = round(entry->total);
    /* Beside spans, the on-CPU samples stand for the running time themselves. */
    if (total <= 0 || !bs_wall_profile_keeps_all(profile) ||
        (profile->spans && entry->state == OFFCPU_RUNNING))
        return;
    struct bs_row_key key = bs_wall_profile_key(profile, entry);
    key.labels.span = profile->spans ? BS_ALL_TIME : 0;
    note_share(profile, entry, key);
    struct bs_table_sums sums = {total, entry->count, round(entry->longest)};
    uint32_t flags = entry->estimated ? BS_ESTIMATED : 0;
    struct bs_error ignored;
    struct bs_late_row *late = share < 1 ? BS_PUSH(&profile->late, &ignored) : NULL;
    if (late) {
        sums.total = round(total * share);
        *late = (struct bs_late_row){key, flags, sums};
        late->sums.total = total - sums.total;
        late->sums.count = sums.total > 0 ? 0 : sums.count;
    }
    if (sums.total > 0)
        bs_stack_table_add(profile->table, &key, flags, &sums);
}

void bs_wall_profile_keep_wait(struct bs_wall_profile *profile, const struct bs_wall_entry *entry,
                               struct bs_long_wait wait)
{
    if (wait.end == wait.begin || profile->spans)
        return;
    wait.key = bs_wall_profile_key(profile, entry);
    bs_wall_profile_list_wait(profile, wait);
}

void bs_wall_profile_list_wait(struct bs_wall_profile *profile, struct bs_long_wait wait)
{
    if (!keeps_stacks(profile, wait.key.labels.state - bs_state_label(0)))
        return;
    struct bs_error ignored;
    struct bs_long_wait *kept =
        profile->waits.count < profile->max_waits ? BS_PUSH(&profile->waits, &ignored) : NULL;
    if (!kept) {
        profile->waits_dropped++;
        return;
    }
    *kept = wait;
    kept->late &= profile->in_snapshot;
}

static void keep_waits(struct bs_wall_profile *profile,
                       bool (*kept)(struct bs_long_wait *wait, uint64_t time), uint64_t time)
{
    size_t count = 0;
    for (size_t i = 0; i < profile->waits.count; i++)
        if (kept(&profile->waits.items[i], time))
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

static bool ended_after(struct bs_long_wait *wait, uint64_t time)
{
    return !wait->open && wait->end > time;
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
    for (size_t i = 0; i < profile->late.count; i++) {
        const struct bs_late_row *late = &profile->late.items[i];
        bs_stack_table_add(profile->table, &late->key, late->flags, &late->sums);
    }
    profile->late.count = 0;
    keep_waits(profile, has_ended, profile->snapshot_at);
    profile->in_snapshot = false;
}

void bs_wall_profile_end_window(struct bs_wall_profile *profile)
{
    profile->late.count = 0;
    keep_waits(profile, clip_to_window, profile->snapshot_at);
}

void bs_wall_profile_carry_over(struct bs_wall_profile *profile, uint64_t since, struct bs_table_copy *copy)
{
    keep_waits(profile, ended_after, since);
    profile->woken_causes = 0;
    for (size_t i = 0; i < profile->waits.count; i++)
        bs_row_key_copy(&profile->waits.items[i].key, copy);
    for (size_t i = 0; i < profile->late.count; i++)
        bs_row_key_copy(&profile->late.items[i].key, copy);
}
