#include "core/recorder/stack_table.h"

#include <stdlib.h>
#include <string.h>

/* A table that refuses stacks may still grow by this part of its ceiling, so that lost time keeps its thread.
 */
enum {
    RESERVE_DIVISOR = 8
};

static const char *const MARK_NAMES[BS_MARKS] = {"[lost]",    "[filtered]",   "[unsampled]", "[new thread]",
                                                 "[running]", "[unreadable]", "[truncated]"};

struct known_frame {
    uint64_t origin_and_kind, address;
    uint64_t id;
};
static const struct bs_id_shape KNOWN_FRAME = {offsetof(struct known_frame, id), sizeof(struct known_frame)};

/* Most of a stack is as in the last sample of its thread, and is found here without a search of the table. */
struct bs_recent_callee {
    uint64_t origin_and_kind, address;
    uint32_t caller, callee;
};

enum {
    RECENT_CALLEES = 2048
};

static uint64_t origin_and_kind(const struct bs_frame *frame)
{
    return frame->origin << 2 | frame->kind;
}

static struct known_frame known_frame_of(const struct bs_frame *frame)
{
    return (struct known_frame){origin_and_kind(frame), frame->address, 0};
}

static size_t bytes_of(const struct bs_stack_table *table)
{
    return bs_sample_table_bytes(table->samples) + bs_id_set_bytes(&table->known_frames, KNOWN_FRAME) +
           table->interval.count * sizeof(struct bs_table_sums);
}

bool bs_stack_table_is_full(const struct bs_stack_table *table)
{
    return bytes_of(table) > table->carried + table->ceiling;
}

void bs_stack_table_refuse_stacks(struct bs_stack_table *table)
{
    struct bs_id_set *parts = table->samples->parts;
    parts[BS_MAPPINGS].is_closed = parts[BS_FRAMES].is_closed = parts[BS_STACKS].is_closed = true;
    table->known_frames.is_closed = true;
    if (bytes_of(table) > table->carried + table->ceiling + table->ceiling / RESERVE_DIVISOR)
        parts[BS_STRINGS].is_closed = parts[BS_LABELS].is_closed = parts[BS_SAMPLES].is_closed = true;
}

uint32_t bs_stack_table_string(struct bs_stack_table *table, const char *string)
{
    return string ? bs_sample_table_intern_string(table->samples, string, strlen(string)) : 0;
}

static bool copy_string(struct bs_stack_table *table, uint32_t *id, const char *string)
{
    /* The reserve is not for the names of frames that will be refused. */
    struct bs_id_set *parts = table->samples->parts;
    bool was_closed = parts[BS_STRINGS].is_closed;
    parts[BS_STRINGS].is_closed |= parts[BS_FRAMES].is_closed;
    *id = bs_stack_table_string(table, string);
    parts[BS_STRINGS].is_closed = was_closed;
    return *id || !string;
}

static bool copy_object(struct bs_stack_table *table, struct bs_table_frame *key,
                        const struct bs_frame *frame)
{
    if (frame->kind == BS_FRAME_BPF || !frame->object)
        return copy_string(table, &key->program, frame->object);
    struct bs_table_mapping mapping = {.start = frame->start, .limit = frame->limit, .offset = frame->offset};
    return copy_string(table, &mapping.path, frame->object) &&
           copy_string(table, &mapping.build_id, frame->build_id) &&
           (key->mapping = bs_sample_table_intern(table->samples, BS_MAPPINGS, &mapping));
}

static uint32_t intern_frame(struct bs_stack_table *table, const struct bs_frame *frame)
{
    /* Where the kernel hides its addresses, a recording must not give them away. */
    bool is_hidden = frame->kind == BS_FRAME_KERNEL && !frame->name;
    const char *name = is_hidden ? "[kernel]" : frame->name;
    struct bs_table_frame key = {
        .address = is_hidden ? 0 : frame->address,
        .kind = frame->kind,
        .is_inlined = frame->is_inlined,
        .line = frame->line,
        .program_id = frame->program_id,
    };
    bool is_copied = copy_string(table, &key.name, name ? name : "[unknown]") &&
                     copy_string(table, &key.file, frame->file) &&
                     copy_string(table, &key.source, frame->text) && copy_object(table, &key, frame);
    return is_copied ? bs_sample_table_intern(table->samples, BS_FRAMES, &key) : 0;
}

static uint32_t frame_id(struct bs_stack_table *table, const struct bs_frame *frame)
{
    struct known_frame key = known_frame_of(frame);
    uint32_t position = frame->origin ? bs_id_set_intern(&table->known_frames, KNOWN_FRAME, &key) : 0;
    if (!position)
        return intern_frame(table, frame);
    struct known_frame *known = (struct known_frame *)table->known_frames.items + position;
    if (!known->id)
        known->id = intern_frame(table, frame);
    return (uint32_t)known->id;
}

static uint32_t callee_of(struct bs_stack_table *table, uint32_t caller, uint32_t frame)
{
    return frame ? bs_id_set_intern_child(&table->samples->parts[BS_STACKS], caller, frame) : 0;
}

static uint32_t overflow(struct bs_stack_table *table)
{
    table->overflows++;
    return table->marks[BS_MARK_LOST];
}

static uint32_t recent_callee(const struct bs_stack_table *table, uint32_t caller,
                              const struct bs_frame *frame)
{
    const struct bs_recent_callee *recent = &table->recent[caller % RECENT_CALLEES];
    bool is_same = frame->origin && recent->origin_and_kind == origin_and_kind(frame) &&
                   recent->address == frame->address && recent->caller == caller;
    return is_same ? recent->callee : 0;
}

static uint32_t find_callee(struct bs_stack_table *table, uint32_t caller, const struct bs_frame *frame)
{
    uint32_t callee = callee_of(table, caller, frame_id(table, frame));
    table->recent[caller % RECENT_CALLEES] =
        (struct bs_recent_callee){origin_and_kind(frame), frame->address, caller, callee};
    return callee;
}

uint32_t bs_stack_table_extend(struct bs_stack_table *table, uint32_t caller, const struct bs_frame *frames,
                               size_t count)
{
    for (uint32_t callee; count && (callee = recent_callee(table, caller, &frames[count - 1])); count--)
        caller = callee;
    for (size_t i = count; i-- > 0;) {
        struct known_frame key = known_frame_of(&frames[i]);
        bs_id_set_prefetch(&table->known_frames, KNOWN_FRAME, &key);
    }
    for (size_t i = count; i-- > 0;) {
        struct known_frame key = known_frame_of(&frames[i]);
        bs_id_set_prefetch_item(&table->known_frames, KNOWN_FRAME, &key);
    }
    while (count--) {
        uint32_t callee = recent_callee(table, caller, &frames[count]);
        if (!(caller = callee ? callee : find_callee(table, caller, &frames[count])))
            return overflow(table);
    }
    return caller;
}

uint32_t bs_stack_table_join(struct bs_stack_table *table, uint32_t caller, uint32_t inner)
{
    if (!caller || inner == table->marks[BS_MARK_LOST])
        return inner;
    uint32_t frames[2 * OFFCPU_KERNEL_FRAMES];
    size_t count = 0;
    for (; inner && count < BS_LENGTH(frames); inner = BS_TABLE_STACKS(table->samples)[inner].caller)
        frames[count++] = BS_TABLE_STACKS(table->samples)[inner].frame;
    while (count--)
        if (!(caller = callee_of(table, caller, frames[count])))
            return overflow(table);
    return caller;
}

static uint32_t find_sample(struct bs_stack_table *table, const struct bs_row_key *key, uint32_t flags)
{
    uint32_t labels = bs_sample_table_intern(table->samples, BS_LABELS, &key->labels);
    struct bs_table_sample sample = {key->stack, key->waker_stack, labels, .flags = flags};
    return labels ? bs_sample_table_intern(table->samples, BS_SAMPLES, &sample) : 0;
}

static bool make_room_in_interval(struct bs_stack_table *table, uint32_t sample)
{
    struct bs_error ignored;
    while (table->has_interval && table->interval.count < sample)
        if (!BS_PUSH(&table->interval, &ignored))
            return false;
    return true;
}

void bs_stack_table_add(struct bs_stack_table *table, const struct bs_row_key *key, uint32_t flags,
                        const struct bs_table_sums *sums)
{
    uint32_t sample = find_sample(table, key, flags);
    if (!sample || !make_room_in_interval(table, sample)) {
        table->overflows += key->stack != table->marks[BS_MARK_LOST];
        /* In an off-CPU recording, an on-CPU sample is only a weight for its thread's time. */
        if (flags & BS_ON_CPU && table->has_waits)
            return;
        sample = table->last_resort[key->labels.state - bs_state_label(0)];
    }
    bs_table_sums_add(&BS_TABLE_SAMPLES(table->samples)[sample].sums, sums);
    if (table->has_interval && make_room_in_interval(table, sample))
        bs_table_sums_add(&table->interval.items[sample - 1], sums);
}

void bs_row_part_add(struct bs_row_part *part, const struct bs_stack_table *table,
                     const struct bs_table_sums *sums)
{
    if (part->interval_number != table->intervals)
        part->interval = (struct bs_table_sums){0};
    part->interval_number = table->intervals;
    bs_table_sums_add(&part->whole, sums);
    bs_table_sums_add(&part->interval, sums);
}

static void move_sums(struct bs_table_sums *from, struct bs_table_sums *to, struct bs_table_sums sums)
{
    sums.total = sums.total < from->total ? sums.total : from->total;
    sums.count = sums.count < from->count ? sums.count : from->count;
    from->total -= sums.total;
    from->count -= sums.count;
    from->longest = from->longest < from->total ? from->longest : from->total;
    bs_table_sums_add(to, &sums);
}

void bs_stack_table_move(struct bs_stack_table *table, const struct bs_row_part *part,
                         const struct bs_row_key *to)
{
    uint32_t source = find_sample(table, &part->key, 0), target = find_sample(table, to, 0);
    if (!source || !target || source == target ||
        !make_room_in_interval(table, source > target ? source : target))
        return;
    struct bs_table_sample *samples = BS_TABLE_SAMPLES(table->samples);
    move_sums(&samples[source].sums, &samples[target].sums, part->whole);
    if (table->has_interval && part->interval_number == table->intervals)
        move_sums(&table->interval.items[source - 1], &table->interval.items[target - 1], part->interval);
}

struct bs_table_sums bs_stack_table_sums(const struct bs_stack_table *table, uint32_t sample,
                                         bool is_interval)
{
    if (!is_interval || !table->has_interval)
        return BS_TABLE_SAMPLES(table->samples)[sample].sums;
    return sample <= table->interval.count ? table->interval.items[sample - 1] : (struct bs_table_sums){0};
}

void bs_stack_table_begin_interval(struct bs_stack_table *table)
{
    table->has_interval = true;
    table->intervals++;
    table->interval.count = 0;
}

int bs_stack_table_open(struct bs_stack_table *table, size_t ceiling, bool has_waits, struct bs_error *error)
{
    table->ceiling = ceiling;
    table->has_waits = has_waits;
    if (!(table->samples = bs_sample_table_open(error)))
        return -1;
    if (!(table->recent = calloc(RECENT_CALLEES, sizeof(*table->recent))))
        return bs_fail_memory(error);
    for (size_t i = 0; i < BS_MARKS; i++) {
        struct bs_frame marker = {.kind = BS_FRAME_MARK, .name = MARK_NAMES[i]};
        if (!(table->marks[i] = callee_of(table, 0, intern_frame(table, &marker))))
            return bs_fail_memory(error);
    }
    for (enum offcpu_state state = 0; state < OFFCPU_STATES; state++) {
        struct bs_row_key key = {.stack = table->marks[BS_MARK_LOST], .labels.state = bs_state_label(state)};
        if (!(table->last_resort[state] = find_sample(table, &key, 0)))
            return bs_fail_memory(error);
    }
    return 0;
}

void bs_stack_table_close(struct bs_stack_table *table)
{
    bs_sample_table_release(table->samples);
    bs_id_set_free(&table->known_frames);
    free(table->recent);
    free(table->interval.items);
}

void bs_row_key_copy(struct bs_row_key *key, struct bs_table_copy *copy)
{
    key->stack = bs_table_copy_item(copy, BS_STACKS, key->stack);
    key->waker_stack = bs_table_copy_item(copy, BS_STACKS, key->waker_stack);
    key->labels.comm = bs_table_copy_item(copy, BS_STRINGS, key->labels.comm);
    key->labels.cgroup = bs_table_copy_item(copy, BS_STRINGS, key->labels.cgroup);
    key->labels.waker_comm = bs_table_copy_item(copy, BS_STRINGS, key->labels.waker_comm);
    key->labels.cause = bs_table_copy_item(copy, BS_STRINGS, key->labels.cause);
}

int bs_stack_table_renew(struct bs_stack_table *table, bs_carry_over *carry_over, void *context,
                         struct bs_error *error)
{
    struct bs_stack_table renewed = {.overflows = table->overflows};
    struct bs_table_copy copy;
    if (bs_stack_table_open(&renewed, table->ceiling, table->has_waits, error) < 0 ||
        bs_table_copy_begin(&copy, table->samples, renewed.samples, error) < 0) {
        bs_stack_table_close(&renewed);
        return -1;
    }
    if (carry_over)
        carry_over(context, &copy);
    /* The old ids are gone by now, so a stack that could not be copied stays empty. */
    renewed.overflows += bs_table_copy_end(&copy, error) < 0;
    renewed.carried = bytes_of(&renewed);
    bs_stack_table_close(table);
    *table = renewed;
    return 0;
}
