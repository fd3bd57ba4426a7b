#include "core/recorder/offcpu/recent_stacks.h"

static const char ANY_NAME[sizeof((struct offcpu_thread){0}.comm)];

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

static void note(struct bs_recent_stacks *recent, const struct bs_thread *thread, uint64_t key)
{
    struct bs_recent_slot *slot = slot_of(recent, key);
    for (size_t account = 0; account < OFFCPU_ACCOUNTS; account++) {
        if (!thread->accounts[account].last)
            continue;
        if (slot->key != key)
            *slot = (struct bs_recent_slot){.key = key};
        slot->last[account] = thread->accounts[account].last;
    }
}

static void lend(struct bs_recent_stacks *recent, struct bs_thread *thread, uint64_t key)
{
    const struct bs_recent_slot *slot = slot_of(recent, key);
    for (size_t account = 0; slot->key == key && account < OFFCPU_ACCOUNTS; account++)
        if (!thread->accounts[account].last)
            thread->accounts[account].last = slot->last[account];
}

void bs_recent_stacks_note(struct bs_recent_stacks *recent, const struct bs_thread *thread)
{
    note(recent, thread, key_of(&thread->id, ANY_NAME));
    note(recent, thread, key_of(&thread->id, thread->id.comm));
}

void bs_recent_stacks_lend(struct bs_recent_stacks *recent, struct bs_thread *thread)
{
    lend(recent, thread, key_of(&thread->id, thread->id.comm));
    lend(recent, thread, key_of(&thread->id, ANY_NAME));
}
