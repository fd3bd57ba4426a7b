#include "core/recorder/spans/span_stacks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    FEWEST_TO_SUM = 64
};

struct tagging {
    uint64_t time, tag;
};

struct thread_stacks {
    uint64_t tid;
    struct bs_span_stack_list list;
    BS_ARRAY(struct tagging) taggings; /* by time */
};

static int compare(const void *left, const void *right)
{
    return memcmp(left, right, offsetof(struct bs_span_stack, is_typical) + sizeof(uint32_t));
}

static void sum_equal_stacks(struct bs_span_stack_list *list)
{
    struct bs_span_stack *items = list->all.items, *sum = items;
    qsort(items, list->all.count, sizeof(*items), compare);
    for (size_t i = 1; i < list->all.count; i++) {
        if (compare(sum, &items[i])) {
            *++sum = items[i];
            continue;
        }
        sum->exact += items[i].exact;
        sum->exact_count += items[i].exact_count;
        sum->longest = fmax(sum->longest, items[i].longest);
        sum->weight += items[i].weight;
        sum->weight_count += items[i].weight_count;
    }
    list->all.count = list->summed = sum - items + 1;
}

bool bs_span_stack_list_add(struct bs_span_stack_list *list, const struct bs_span_stack *stack)
{
    struct bs_error ignored;
    list->summed = MIN(list->summed, list->all.count);
    if (list->all.count >= MAX(2 * list->summed, FEWEST_TO_SUM))
        sum_equal_stacks(list);
    struct bs_span_stack *slot = BS_PUSH(&list->all, &ignored);
    if (slot)
        *slot = *stack;
    return slot;
}

void bs_span_stack_list_carry_over(struct bs_span_stack_list *list, struct bs_table_copy *copy)
{
    for (size_t i = 0; i < list->all.count; i++)
        bs_row_key_copy(&list->all.items[i].key, copy);
}

static size_t count_of(const struct thread_stacks *thread)
{
    return thread->list.all.count + thread->taggings.count;
}

/* Without `taken`, the stacks are dropped. A thread that has nothing left is freed. */
static void take_from(struct bs_span_stacks *stacks, struct thread_stacks *thread, uint64_t first,
                      uint64_t last, struct bs_span_stack_list *taken)
{
    stacks->count -= count_of(thread);
    size_t kept = 0;
    for (size_t i = 0; i < thread->list.all.count; i++) {
        const struct bs_span_stack *stack = &thread->list.all.items[i];
        if (stack->tag < first || stack->tag > last)
            thread->list.all.items[kept++] = *stack;
        else if (!taken || !bs_span_stack_list_add(taken, stack))
            stacks->dropped += !stack->is_typical;
    }
    thread->list.all.count = kept;
    kept = 0;
    for (size_t i = 0; i < thread->taggings.count; i++)
        if (thread->taggings.items[i].tag < first || thread->taggings.items[i].tag > last)
            thread->taggings.items[kept++] = thread->taggings.items[i];
    thread->taggings.count = kept;
    stacks->count += count_of(thread);
    if (count_of(thread))
        return;
    free(thread->list.all.items);
    free(thread->taggings.items);
    bs_hash_table_remove(&stacks->by_tid, thread, sizeof(*thread));
}

static void drop_until(struct bs_span_stacks *stacks, uint64_t tag)
{
    struct thread_stacks *thread;
    BS_HASH_TABLE_FOR_EACH (&stacks->by_tid, thread)
        take_from(stacks, thread, 0, tag, NULL);
}

void bs_span_stacks_clear(struct bs_span_stacks *stacks)
{
    uint64_t dropped = stacks->dropped;
    drop_until(stacks, UINT64_MAX);
    bs_hash_table_free(&stacks->by_tid);
    stacks->dropped = dropped;
}

/* The oldest spans are the likeliest never to end. */
static void make_room(struct bs_span_stacks *stacks, uint64_t newest)
{
    for (uint64_t age = newest / 2; stacks->count > stacks->most / 4 * 3; age /= 2)
        drop_until(stacks, age ? newest - age : UINT64_MAX);
}

static struct thread_stacks *find(const struct bs_span_stacks *stacks, uint64_t tid)
{
    return bs_hash_table_find(&stacks->by_tid, &tid, sizeof(tid));
}

static struct thread_stacks *find_room(struct bs_span_stacks *stacks, uint64_t tid, uint64_t tag)
{
    if (stacks->count >= stacks->most)
        make_room(stacks, tag);
    return bs_hash_table_add(&stacks->by_tid, &tid, sizeof(tid), sizeof(struct thread_stacks) - sizeof(tid),
                             SIZE_MAX);
}

void bs_span_stacks_add(struct bs_span_stacks *stacks, const struct bs_span_stack *stack)
{
    struct thread_stacks *thread = find_room(stacks, stack->key.labels.tid, stack->tag);
    if (!thread) {
        stacks->dropped++;
        return;
    }
    stacks->count -= count_of(thread);
    stacks->dropped += !bs_span_stack_list_add(&thread->list, stack);
    stacks->count += count_of(thread);
}

void bs_span_stacks_tag_samples(struct bs_span_stacks *stacks, uint32_t tid, uint64_t time, uint64_t tag)
{
    struct bs_error ignored;
    struct thread_stacks *thread = find_room(stacks, tid, tag);
    struct tagging *slot = thread ? BS_PUSH(&thread->taggings, &ignored) : NULL;
    if (slot)
        *slot = (struct tagging){time, tag};
    stacks->count += slot != NULL;
    stacks->dropped += !slot;
}

uint64_t bs_span_stacks_tag_at(struct bs_span_stacks *stacks, uint32_t tid, uint64_t time)
{
    struct thread_stacks *thread = find(stacks, tid);
    if (!thread || !thread->taggings.count || thread->taggings.items[0].time > time)
        return 0;
    struct tagging *items = thread->taggings.items;
    size_t past = 0;
    while (past + 1 < thread->taggings.count && items[past + 1].time <= time)
        past++;
    thread->taggings.count -= past;
    stacks->count -= past;
    memmove(items, items + past, thread->taggings.count * sizeof(*items));
    return items[0].tag;
}

void bs_span_stacks_take(struct bs_span_stacks *stacks, uint32_t tid, uint64_t first, uint64_t last,
                         struct bs_span_stack_list *taken)
{
    struct thread_stacks *thread = find(stacks, tid);
    if (thread)
        take_from(stacks, thread, first, last, taken);
}

void bs_span_stacks_change_keys(struct bs_span_stacks *stacks, uint32_t tid, uint64_t tag,
                                bs_key_changer *change, void *context)
{
    struct thread_stacks *thread = find(stacks, tid);
    for (size_t i = 0; thread && i < thread->list.all.count; i++)
        if (thread->list.all.items[i].tag == tag)
            change(context, &thread->list.all.items[i].key);
}

void bs_span_stacks_carry_over(struct bs_span_stacks *stacks, struct bs_table_copy *copy)
{
    struct thread_stacks *thread;
    BS_HASH_TABLE_FOR_EACH (&stacks->by_tid, thread)
        bs_span_stack_list_carry_over(&thread->list, copy);
}
