#include "core/timeline/entries.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

/* The first byte of a stretch has this bit, its ending in the next three, and its bucket in the last four. */
enum {
    STRETCH_BIT = 0x80,
    ENDING_SHIFT = 4,
    BUCKET_MASK = 0xf
};
_Static_assert(OFFCPU_BUCKETS <= BUCKET_MASK + 1 && TIMELINE_ENDINGS == 8, "both fit in the first byte");

static const uint64_t LATEST_TIME = 1ULL << 62;

static uint8_t *put_time(uint8_t *at, uint64_t time, uint64_t *clock)
{
    uint64_t step = time >= *clock ? (time - *clock) * 2 : (*clock - time) * 2 - 1;
    *clock = time;
    return bs_wire_put_varint(at, step);
}

static uint8_t *put_fingerprint(uint8_t *at, uint64_t fingerprint)
{
    fingerprint = htole64(fingerprint);
    return mempcpy(at, &fingerprint, sizeof(fingerprint));
}

static uint8_t *put_task(uint8_t *at, const struct timeline_waker *task)
{
    size_t length = strnlen(task->comm, sizeof(task->comm) - 1);
    at = bs_wire_put_varint(bs_wire_put_varint(at, task->tid), task->pid);
    return mempcpy(bs_wire_put_varint(at, length), task->comm, length);
}

static uint8_t *put_stretch(uint8_t *at, const struct timeline_stretch *stretch, uint64_t *clock)
{
    /* A preempted thread can be woken too, but that is not what it waits for. */
    bool is_woken = stretch->ending >= ENDING_TARGET && stretch->ending <= ENDING_INTERRUPT;
    unsigned ending = is_woken && stretch->bucket == BUCKET_PREEMPTED ? ENDING_PLAIN : stretch->ending;
    *at++ = STRETCH_BIT | ending << ENDING_SHIFT | stretch->bucket;
    at = bs_wire_put_varint(bs_wire_put_varint(at, stretch->tid), stretch->serial);
    at = bs_wire_put_varint(at, stretch->place);
    at = bs_wire_put_varint(put_time(at, stretch->end, clock), stretch->end - stretch->begin);
    if (bs_bucket_blocks(stretch->bucket))
        at = bs_wire_put_varint(at, stretch->end - MAX(stretch->woken, stretch->begin));
    if (ending == ENDING_TARGET)
        return bs_wire_put_varint(at, stretch->waker.tid);
    return ending == ENDING_OUTSIDER ? put_task(at, &stretch->waker) : at;
}

uint8_t *bs_timeline_entry_write(uint8_t *at, const struct bs_timeline_entry *entry, uint64_t *clock)
{
    if (entry->kind == BS_ENTRY_STRETCH)
        return put_stretch(at, &entry->stretch, clock);
    *at++ = entry->kind;
    switch (entry->kind) {
    case BS_ENTRY_THREAD:
        return put_task(bs_wire_put_varint(at, entry->thread.serial), &entry->thread.id);
    case BS_ENTRY_OWN_STACK:
        at = put_time(bs_wire_put_varint(at, entry->own_stack.serial), entry->own_stack.end, clock);
        return put_fingerprint(put_fingerprint(at, entry->own_stack.blocked), entry->own_stack.runnable);
    case BS_ENTRY_SHARE:
        at = bs_wire_put_varint(at, entry->share.serial);
        at = bs_wire_put_varint(at, entry->share.bucket * 2 + entry->share.is_runnable);
        return put_fingerprint(bs_wire_put_varint(at, entry->share.time), entry->share.fingerprint);
    default:
        *clock = 0;
        return at;
    }
}

/* After a failure it gives zeroes, so that an entry needs only one check. */
struct entry_reader {
    struct bs_wire *wire;
    bool failed;
};

static uint64_t get_number(struct entry_reader *reader, uint64_t most)
{
    uint64_t value;
    reader->failed |= !bs_wire_read_varint(reader->wire, &value) || value > most;
    return reader->failed ? 0 : value;
}

static void get_bytes(struct entry_reader *reader, void *to, size_t size)
{
    reader->failed |= (size_t)(reader->wire->end - reader->wire->at) < size;
    if (reader->failed)
        return;
    memcpy(to, reader->wire->at, size);
    reader->wire->at += size;
}

static uint64_t get_time(struct entry_reader *reader, uint64_t *clock)
{
    uint64_t step = get_number(reader, 2 * LATEST_TIME);
    *clock = step % 2 ? *clock - (step + 1) / 2 : *clock + step / 2;
    reader->failed |= *clock > LATEST_TIME;
    return *clock;
}

static uint64_t get_fingerprint(struct entry_reader *reader)
{
    uint64_t fingerprint = 0;
    get_bytes(reader, &fingerprint, sizeof(fingerprint));
    return le64toh(fingerprint);
}

static void get_task(struct entry_reader *reader, struct timeline_waker *task)
{
    task->tid = get_number(reader, INT32_MAX);
    task->pid = get_number(reader, INT32_MAX);
    get_bytes(reader, task->comm, get_number(reader, sizeof(task->comm) - 1));
}

static void get_stretch(struct entry_reader *reader, uint8_t first, struct timeline_stretch *stretch,
                        uint64_t *clock)
{
    stretch->bucket = first & BUCKET_MASK;
    stretch->ending = (first & ~STRETCH_BIT) >> ENDING_SHIFT;
    reader->failed |= stretch->bucket >= OFFCPU_BUCKETS;
    stretch->tid = get_number(reader, INT32_MAX);
    stretch->serial = get_number(reader, UINT32_MAX);
    stretch->place = get_number(reader, UINT16_MAX);
    stretch->end = get_time(reader, clock);
    stretch->woken = stretch->begin = stretch->end - get_number(reader, stretch->end);
    if (bs_bucket_blocks(stretch->bucket))
        stretch->woken = stretch->end - get_number(reader, stretch->end - stretch->begin);
    if (stretch->ending == ENDING_TARGET)
        stretch->waker.tid = get_number(reader, INT32_MAX);
    else if (stretch->ending == ENDING_OUTSIDER)
        get_task(reader, &stretch->waker);
}

bool bs_timeline_entry_read(struct bs_wire *wire, struct bs_timeline_entry *entry, uint64_t *clock)
{
    struct entry_reader reader = {.wire = wire};
    uint8_t first = 0;
    get_bytes(&reader, &first, 1);
    memset(entry, 0, sizeof(*entry));
    entry->kind = first & STRETCH_BIT ? BS_ENTRY_STRETCH : first;
    if (first & STRETCH_BIT) {
        get_stretch(&reader, first, &entry->stretch, clock);
    } else if (first == BS_ENTRY_THREAD) {
        entry->thread.serial = get_number(&reader, UINT32_MAX);
        get_task(&reader, &entry->thread.id);
    } else if (first == BS_ENTRY_OWN_STACK) {
        entry->own_stack.serial = get_number(&reader, UINT32_MAX);
        entry->own_stack.end = get_time(&reader, clock);
        entry->own_stack.blocked = get_fingerprint(&reader);
        entry->own_stack.runnable = get_fingerprint(&reader);
    } else if (first == BS_ENTRY_SHARE) {
        entry->share.serial = get_number(&reader, UINT32_MAX);
        uint64_t part = get_number(&reader, OFFCPU_BUCKETS * 2 - 1);
        entry->share.bucket = part / 2;
        entry->share.is_runnable = part % 2;
        entry->share.time = get_number(&reader, LATEST_TIME);
        entry->share.fingerprint = get_fingerprint(&reader);
    } else {
        reader.failed |= first != BS_ENTRY_RESTART;
        *clock = 0;
    }
    return !reader.failed;
}
