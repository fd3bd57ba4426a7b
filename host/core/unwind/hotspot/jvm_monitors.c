#include "core/unwind/hotspot/jvm_monitors.h"

enum {
    MARK_OF_MONITOR = 2,
    ANONYMOUS_OWNER = 1, /* whichever thread lists the object among its locks */
    MAX_LISTED_LOCKS = 8,
    MAX_THREADS = 1 << 15,
    WORD = sizeof(uint64_t),
};

/* A monitor points to its object through a handle, and the object's first word points back. */
static uint64_t object_of(struct bs_jvm_reader *reader, uint64_t monitor)
{
    struct bs_jvm_memory *memory = &reader->memory;
    bs_jvm_memory_refresh(memory);
    uint64_t handle = bs_jvm_word(memory, monitor + reader->layout.at.monitor_object);
    uint64_t object = bs_jvm_word(memory, handle - handle % WORD);
    return bs_jvm_word(memory, object) == (monitor | MARK_OF_MONITOR) ? object : 0;
}

static bool lists_lock(struct bs_jvm_reader *reader, uint64_t thread, uint64_t object)
{
    const struct bs_jvm_fields *at = &reader->layout.at;
    uint64_t locks = thread + at->thread_locks;
    uint64_t end = thread + (uint32_t)bs_jvm_int(&reader->memory, locks + at->locks_top);
    for (uint64_t i = 0, slot = locks + at->locks_base; i < MAX_LISTED_LOCKS && slot < end; i++, slot += WORD)
        if (bs_jvm_word(&reader->memory, slot) == object)
            return true;
    return false;
}

static bool is_owner(struct bs_jvm_reader *reader, uint64_t thread, uint64_t owner, uint64_t object)
{
    const struct bs_jvm_fields *at = &reader->layout.at;
    struct bs_jvm_memory *memory = &reader->memory;
    if (owner == ANONYMOUS_OWNER)
        return at->thread_locks && lists_lock(reader, thread, object);
    if (at->thread_owner_id)
        return owner == bs_jvm_word(memory, thread + at->thread_owner_id);
    /* A lock that was taken without contention is a record on its owner's stack. */
    return owner == thread || bs_jvm_word(memory, thread + at->thread_stack_base) - owner <
                                  bs_jvm_word(memory, thread + at->thread_stack_size);
}

static pid_t owner_of(struct bs_jvm_reader *reader, uint64_t monitor, uint64_t object)
{
    const struct bs_jvm_fields *at = &reader->layout.at;
    struct bs_jvm_memory *memory = &reader->memory;
    uint64_t owner = bs_jvm_word(memory, monitor + at->monitor_owner),
             list = bs_jvm_word(memory, at->threads);
    uint64_t threads = bs_jvm_word(memory, list + at->threads_items);
    int32_t count = owner ? bs_jvm_int(memory, list + at->threads_length) : 0;
    for (int32_t i = 0; i < count && i < MAX_THREADS && !memory->has_failed; i++) {
        uint64_t thread = bs_jvm_word(memory, threads + (uint64_t)i * WORD);
        if (is_owner(reader, thread, owner, object))
            return bs_jvm_int(memory, bs_jvm_word(memory, thread + at->thread_os) + at->os_tid);
    }
    return 0;
}

static uint64_t class_of(struct bs_jvm_reader *reader, uint64_t object)
{
    const struct bs_jvm_fields *at = &reader->layout.at;
    struct bs_jvm_memory *memory = &reader->memory;
    uint64_t narrow = (uint32_t)bs_jvm_int(memory, object + at->object_class);
    return bs_jvm_word(memory, at->narrow_class_base) +
           (narrow << (bs_jvm_int(memory, at->narrow_class_shift) & 31));
}

bool bs_jvm_monitor_read(struct bs_jvm_reader *reader, const uint64_t candidates[BS_JVM_MONITOR_CANDIDATES],
                         struct bs_jvm_monitor *monitor)
{
    uint64_t address = 0, object = 0;
    for (size_t i = 0; i < BS_JVM_MONITOR_CANDIDATES; i++) {
        uint64_t found = candidates[i] == address ? 0 : object_of(reader, candidates[i]);
        if (found && object)
            return false;
        address = found ? candidates[i] : address;
        object = found ? found : object;
    }
    if (!object)
        return false;
    bs_jvm_memory_refresh(&reader->memory);
    if (!bs_jvm_class_name(reader, class_of(reader, object), monitor->class, sizeof(monitor->class)))
        monitor->class[0] = '\0';
    bs_jvm_memory_refresh(&reader->memory);
    monitor->address = address;
    monitor->owner = owner_of(reader, address, object);
    return true;
}
