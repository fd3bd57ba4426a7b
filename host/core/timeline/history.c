#include "core/timeline/history.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct named_serial {
    uint64_t serial;
    struct timeline_waker id;
};

struct own_stack {
    uint64_t serial, end;
    uint64_t blocked, runnable;
};

static const struct bs_id_shape THREAD = {sizeof(uint64_t), sizeof(struct bs_thread_history)};
static const struct bs_id_shape NAME = {sizeof(uint64_t), sizeof(struct named_serial)};
static const struct bs_id_shape OUTSIDER = {sizeof(struct timeline_waker), sizeof(struct timeline_waker)};
static const struct bs_id_shape OWN_STACK = {2 * sizeof(uint64_t), sizeof(struct own_stack)};

static int add_stretch(struct bs_history *history, const struct timeline_stretch *from,
                       struct bs_error *error)
{
    uint32_t waker = from->waker.tid;
    uint32_t id = bs_id_set_intern(&history->threads, THREAD, &(uint64_t){from->tid});
    if (!id || (from->ending == ENDING_OUTSIDER &&
                !(waker = bs_id_set_intern(&history->outsiders, OUTSIDER, &from->waker))))
        return bs_fail_memory(error);
    struct bs_stretch *stretch = BS_PUSH(&BS_HISTORY_THREADS(history)[id].stretches, error);
    if (!stretch)
        return -1;
    *stretch = (struct bs_stretch){from->begin, from->woken, from->end,    from->serial,
                                   waker,       from->place, from->bucket, from->ending};
    return 0;
}

/* Adds an item, or replaces the one with its key. */
static int store(struct bs_id_set *set, struct bs_id_shape shape, const void *item, struct bs_error *error)
{
    uint32_t id = bs_id_set_intern(set, shape, item);
    if (!id)
        return bs_fail_memory(error);
    memcpy((char *)set->items + id * shape.item_size, item, shape.item_size);
    return 0;
}

static int add_share(struct bs_history *history, const struct bs_share_entry *from, struct bs_error *error)
{
    struct bs_stack_share *share = BS_PUSH(&history->shares, error);
    if (!share)
        return -1;
    uint64_t part = bs_history_part(from->serial, from->bucket, from->is_runnable);
    *share = (struct bs_stack_share){part, from->fingerprint, from->time};
    return 0;
}

static int add_entry(struct bs_history *history, const struct bs_timeline_entry *entry,
                     struct bs_error *error)
{
    const struct bs_own_stack_entry *own = &entry->own_stack;
    switch (entry->kind) {
    case BS_ENTRY_STRETCH:
        return entry->stretch.begin < entry->stretch.end ? add_stretch(history, &entry->stretch, error) : 0;
    case BS_ENTRY_THREAD:
        return store(&history->names, NAME, &(struct named_serial){entry->thread.serial, entry->thread.id},
                     error);
    case BS_ENTRY_OWN_STACK:
        return store(&history->own_stacks, OWN_STACK,
                     &(struct own_stack){own->serial, own->end, own->blocked, own->runnable}, error);
    case BS_ENTRY_SHARE:
        return add_share(history, &entry->share, error);
    default:
        return 0;
    }
}

int bs_history_add(struct bs_history *history, struct bs_wire bytes, struct bs_error *error)
{
    for (uint64_t clock = 0; bytes.at < bytes.end;) {
        struct bs_timeline_entry entry;
        if (!bs_timeline_entry_read(&bytes, &entry, &clock))
            return bs_fail(error, BS_BAD_DATA, "the timeline is damaged");
        if (add_entry(history, &entry, error) < 0)
            return -1;
    }
    return 0;
}

static int order_of(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Of those that begin together, the one that is known best comes first. */
static int compare_stretches(const void *left, const void *right)
{
    const struct bs_stretch *a = left, *b = right;
    if (a->begin != b->begin)
        return order_of(a->begin, b->begin);
    if ((a->ending == ENDING_OPEN) != (b->ending == ENDING_OPEN))
        return a->ending == ENDING_OPEN ? 1 : -1;
    return order_of(b->end, a->end);
}

/* Each snapshot has the stretches that were open then, so a long one comes many times. */
static void put_in_order(struct bs_thread_history *thread)
{
    struct bs_stretch *all = thread->stretches.items;
    size_t count = thread->stretches.count, kept = 0, sorted = 1;
    while (sorted < count && compare_stretches(&all[sorted - 1], &all[sorted]) <= 0)
        sorted++;
    if (sorted < count)
        qsort(all, count, sizeof(*all), compare_stretches);
    for (size_t i = 0; i < count; i++) {
        struct bs_stretch *last = kept ? &all[kept - 1] : NULL;
        if (last && last->begin == all[i].begin)
            continue;
        if (last) {
            last->end = MIN(last->end, all[i].begin);
            last->woken = MIN(last->woken, last->end);
        }
        all[kept++] = all[i];
    }
    thread->stretches.count = kept;
}

static int compare_shares(const void *left, const void *right)
{
    const struct bs_stack_share *a = left, *b = right;
    return a->part != b->part ? order_of(a->part, b->part) : order_of(a->fingerprint, b->fingerprint);
}

static void add_up_shares(struct bs_history *history)
{
    struct bs_stack_share *all = history->shares.items;
    size_t kept = 0;
    if (!all)
        return;
    qsort(all, history->shares.count, sizeof(*all), compare_shares);
    for (size_t i = 0; i < history->shares.count; i++) {
        if (kept && compare_shares(&all[kept - 1], &all[i]) == 0)
            all[kept - 1].time += all[i].time;
        else
            all[kept++] = all[i];
    }
    history->shares.count = kept;
}

void bs_history_finish(struct bs_history *history)
{
    for (uint32_t id = 1; id <= history->threads.count; id++)
        put_in_order(&BS_HISTORY_THREADS(history)[id]);
    add_up_shares(history);
}

void bs_history_free(struct bs_history *history)
{
    for (uint32_t id = 1; id <= history->threads.count; id++)
        free(BS_HISTORY_THREADS(history)[id].stretches.items);
    bs_id_set_free(&history->threads);
    bs_id_set_free(&history->names);
    bs_id_set_free(&history->outsiders);
    bs_id_set_free(&history->own_stacks);
    free(history->shares.items);
}

uint32_t bs_history_thread(struct bs_history *history, uint32_t tid)
{
    return bs_id_set_find(&history->threads, THREAD, &(uint64_t){tid});
}

size_t bs_history_count_before(const struct bs_thread_history *thread, uint64_t time)
{
    size_t low = 0, high = thread->stretches.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (thread->stretches.items[middle].begin < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct timeline_waker bs_history_name(struct bs_history *history, uint32_t serial)
{
    uint32_t id = bs_id_set_find(&history->names, NAME, &(uint64_t){serial});
    return id ? ((struct named_serial *)history->names.items)[id].id : (struct timeline_waker){0};
}

struct timeline_waker bs_history_outsider(const struct bs_history *history, uint32_t id)
{
    return ((struct timeline_waker *)history->outsiders.items)[id];
}

struct timeline_waker bs_history_identity(struct bs_history *history, uint32_t tid,
                                          const struct bs_stretch *then)
{
    struct timeline_waker thread = bs_history_name(history, then->serial);
    thread.tid = tid;
    thread.pid = thread.pid ? thread.pid : tid;
    return thread;
}

struct timeline_waker bs_history_waker(struct bs_history *history, const struct bs_stretch *wait)
{
    if (wait->ending == ENDING_OUTSIDER)
        return bs_history_outsider(history, wait->waker);
    uint32_t id = wait->ending == ENDING_TARGET ? bs_history_thread(history, wait->waker) : 0;
    const struct bs_thread_history *waker = id ? &BS_HISTORY_THREADS(history)[id] : NULL;
    size_t count = waker ? bs_history_count_before(waker, wait->woken) : 0;
    return count ? bs_history_identity(history, wait->waker, &waker->stretches.items[count - 1])
                 : (struct timeline_waker){0};
}

uint64_t bs_history_own_stack(struct bs_history *history, const struct bs_stretch *wait, bool is_runnable)
{
    uint32_t id = bs_id_set_find(&history->own_stacks, OWN_STACK, (uint64_t[]){wait->serial, wait->end});
    if (!id)
        return 0;
    const struct own_stack *own = (struct own_stack *)history->own_stacks.items + id;
    return is_runnable ? own->runnable : own->blocked;
}

const struct bs_stack_share *bs_history_shares(const struct bs_history *history, uint64_t part, size_t *count)
{
    const struct bs_stack_share *all = history->shares.items;
    size_t low = 0, high = history->shares.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (all[middle].part < part)
            low = middle + 1;
        else
            high = middle;
    }
    for (*count = 0; low + *count < history->shares.count && all[low + *count].part == part;)
        ++*count;
    return *count ? &all[low] : NULL;
}
