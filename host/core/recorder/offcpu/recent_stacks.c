#include "core/recorder/offcpu/recent_stacks.h"

static const char ANY_COMM[sizeof((struct offcpu_thread){0}.comm)];

static uint64_t key_of(const struct offcpu_thread *id, const char *comm)
{
    uint64_t key = id->first_serial;
    for (size_t i = 0; i < sizeof(id->comm); i++)
        key = key * 0x100000001b3ULL ^ (unsigned char)comm[i];
    return key;
}

static struct bs_recent_slot *slot_of(struct bs_recent_stacks *recent, uint64_t key)
{
    return &recent->slots[(key * 0x9e3779b97f4a7c15ULL >> 32) % BS_RECENT_SLOTS];
}

static void remember(struct bs_recent_stacks *recent, const struct bs_thread *thread, uint64_t key)
{
    struct bs_recent_slot *slot = slot_of(recent, key);
    for (size_t bucket = 0; bucket < OFFCPU_BUCKETS; bucket++) {
        if (!thread->buckets[bucket].last.stack)
            continue;
        if (slot->key != key)
            *slot = (struct bs_recent_slot){.key = key};
        slot->last[bucket] = thread->buckets[bucket].last;
    }
}

static void fill(struct bs_recent_stacks *recent, struct bs_thread *thread, uint64_t key)
{
    const struct bs_recent_slot *slot = slot_of(recent, key);
    for (size_t bucket = 0; slot->key == key && bucket < OFFCPU_BUCKETS; bucket++)
        if (!thread->buckets[bucket].last.stack)
            thread->buckets[bucket].last = slot->last[bucket];
}

void bs_recent_stacks_remember(struct bs_recent_stacks *recent, const struct bs_thread *thread)
{
    remember(recent, thread, key_of(&thread->id, ANY_COMM));
    remember(recent, thread, key_of(&thread->id, thread->id.comm));
}

void bs_recent_stacks_fill(struct bs_recent_stacks *recent, struct bs_thread *thread)
{
    fill(recent, thread, key_of(&thread->id, thread->id.comm));
    fill(recent, thread, key_of(&thread->id, ANY_COMM));
}
