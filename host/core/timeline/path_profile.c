#include "core/timeline/path_profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/profile/table_copy.h"
#include "core/symbols/frame.h"

enum {
    /* A wait is listed if it is at least one of so many parts of the path. */
    LISTED_WAIT_DIVISOR = 100,
    TIMELINE_PIECE_BYTES = 8 << 20,
};

enum step_kind {
    STEP_KNOWN,
    STEP_UNSEEN,
    STEP_UNRECORDED
};

/* The sum of the steps that get the same stacks. Its key has no padding. */
struct path_part {
    struct part_key {
        uint64_t fingerprint; /* as in bs_sample_query */
        uint32_t tid, serial, waker;
        uint8_t kind, bucket, state, ending;
    } key;
    uint64_t total, count, longest;
    uint64_t sample; /* one of those that it was given to */
};

static const struct bs_id_shape PART = {sizeof(struct part_key), sizeof(struct path_part)};

struct path_builder {
    struct bs_path_profile *profile;
    const struct bs_sample_index *index;
    struct bs_path_bounds bounds;
    uint32_t span;
    struct bs_id_set parts;
    uint64_t clock; /* of the path's timeline */
    struct bs_table_copy copy;
};

static int log_entry(struct path_builder *builder, const struct bs_timeline_entry *entry,
                     struct bs_error *error)
{
    __auto_type pieces = &builder->profile->timeline;
    if (!pieces->count || pieces->items[pieces->count - 1].count >= TIMELINE_PIECE_BYTES) {
        builder->clock = 0;
        if (!BS_PUSH(pieces, error))
            return -1;
    }
    bs_bytes *piece = &pieces->items[pieces->count - 1];
    if (bs_bytes_reserve(piece, BS_LONGEST_ENTRY, error) < 0)
        return -1;
    uint8_t *start = (uint8_t *)piece->items;
    piece->count = bs_timeline_entry_write(start + piece->count, entry, &builder->clock) - start;
    return 0;
}

static int log_step(struct path_builder *builder, const struct bs_path_step *step, uint64_t fingerprint,
                    struct bs_error *error)
{
    const struct bs_stretch *whole = step->stretch, *woken_as = step->woken_as ? step->woken_as : whole;
    struct bs_timeline_entry entry = {.kind = BS_ENTRY_STRETCH};
    entry.stretch = (struct timeline_stretch){
        .begin = step->begin,
        .end = step->end,
        .woken = step->woken_as ? step->end : step->begin,
        .serial = step->serial,
        .tid = step->tid,
        .waker.tid = woken_as->waker,
        .place = whole->place,
        .bucket = whole->bucket,
        .ending = woken_as->ending,
    };
    if (woken_as->ending == ENDING_OUTSIDER)
        entry.stretch.waker = bs_history_outsider(builder->index->history, woken_as->waker);
    if (log_entry(builder, &entry, error) < 0)
        return -1;
    entry = (struct bs_timeline_entry){BS_ENTRY_OWN_STACK,
                                       .own_stack = {step->serial, step->end, fingerprint, fingerprint}};
    return fingerprint && step->state != OFFCPU_RUNNING ? log_entry(builder, &entry, error) : 0;
}

static struct bs_sample_range samples_of(const struct path_builder *builder, const struct part_key *key,
                                         uint64_t fingerprint)
{
    return bs_sample_index_find(builder->index,
                                (struct bs_sample_query){key->tid, key->serial, key->state, fingerprint});
}

static struct part_key key_of(const struct path_builder *builder, const struct bs_path_step *step)
{
    struct part_key key = {.tid = step->tid, .serial = step->serial, .state = step->state};
    key.ending = step->woken_as ? step->woken_as->ending : ENDING_OPEN;
    key.waker = key.ending == ENDING_OUTSIDER || key.ending == ENDING_TARGET ? step->woken_as->waker : 0;
    if (!step->stretch || step->stretch->ending == ENDING_UNSEEN) {
        key.kind = step->stretch ? STEP_UNSEEN : STEP_UNRECORDED;
        return key;
    }
    key.bucket = step->stretch->bucket;
    uint64_t own = step->tid == builder->bounds.tid ? builder->span : 0;
    if (step->state != OFFCPU_RUNNING)
        own = bs_history_own_stack(builder->index->history, step->stretch, bs_state_is_runnable(step->state));
    key.fingerprint = own && samples_of(builder, &key, own).count ? own : 0;
    return key;
}

static void count_doubts(struct path_builder *builder, const struct part_key *key, uint64_t length)
{
    struct bs_path_profile *profile = builder->profile;
    if (key->ending == ENDING_OUTSIDER)
        profile->waker_outside +=
            bs_history_outsider(builder->index->history, key->waker).pid == TIMELINE_KERNEL_PID ? 0 : length;
    else if (key->kind == STEP_UNRECORDED)
        profile->unrecorded += length;
    else if (key->kind == STEP_UNSEEN)
        profile->unseen += length;
    else if (key->ending == ENDING_PLAIN || key->ending == ENDING_TARGET)
        profile->waker_unknown += length;
}

static int list_if_long(struct path_builder *builder, const struct bs_path_step *step, uint32_t part,
                        struct bs_error *error)
{
    if (step->state == OFFCPU_RUNNING ||
        step->end - step->begin <= (builder->bounds.end - builder->bounds.begin) / LISTED_WAIT_DIVISOR)
        return 0;
    struct bs_path_wait *wait = BS_PUSH(&builder->profile->waits, error);
    if (!wait)
        return -1;
    const struct bs_stretch *whole = step->stretch;
    uint64_t length = step->woken_as ? whole->woken - whole->begin : whole->end - whole->woken;
    *wait = (struct bs_path_wait){part, step->begin, step->end,
                                  whole->ending == ENDING_OPEN || step->end - step->begin < length};
    return 0;
}

static int add_step(void *context, const struct bs_path_step *step, struct bs_error *error)
{
    struct path_builder *builder = context;
    struct part_key key = key_of(builder, step);
    uint32_t id = bs_id_set_intern(&builder->parts, PART, &key);
    if (!id)
        return bs_fail_memory(error);
    struct path_part *part = (struct path_part *)builder->parts.items + id;
    uint64_t length = step->end - step->begin;
    struct bs_timeline_entry name = {.kind = BS_ENTRY_THREAD};
    if (!part->count) {
        name.thread =
            (struct bs_thread_entry){key.serial, bs_history_name(builder->index->history, key.serial)};
        if (log_entry(builder, &name, error) < 0)
            return -1;
    }
    part->total += length;
    part->count++;
    part->longest = MAX(part->longest, length);
    count_doubts(builder, &key, length);
    if (step->stretch && log_step(builder, step, key.fingerprint, error) < 0)
        return -1;
    return key.fingerprint ? list_if_long(builder, step, id, error) : 0;
}

static uint32_t checked(struct path_builder *builder, uint32_t id)
{
    builder->copy.failed |= !id;
    return id;
}

static uint32_t string_of(struct path_builder *builder, const char *text)
{
    return *text ? checked(builder, bs_sample_table_intern_string(builder->copy.to, text, strlen(text))) : 0;
}

static uint32_t marker_stack(struct path_builder *builder, const char *name)
{
    struct bs_table_frame frame = {.kind = BS_FRAME_MARK, .name = string_of(builder, name)};
    struct bs_table_stack stack = {
        0, checked(builder, bs_sample_table_intern(builder->copy.to, BS_FRAMES, &frame))};
    return stack.frame ? checked(builder, bs_sample_table_intern(builder->copy.to, BS_STACKS, &stack)) : 0;
}

/* A blocked step is on the path because the walk could not go to its waker, and the sample says why. */
static void set_waker(struct path_builder *builder, const struct part_key *key,
                      struct bs_table_sample *sample, struct bs_table_labels *labels)
{
    static const char *const MARKERS[TIMELINE_ENDINGS] = {
        [ENDING_PLAIN] = "[unknown waker]",          [ENDING_TARGET] = "[not recorded]",
        [ENDING_OUTSIDER] = "[outside the targets]", [ENDING_TIMER] = "[timer]",
        [ENDING_INTERRUPT] = "[interrupt]",
    };
    const char *marker = MARKERS[key->ending];
    if (!marker)
        return;
    struct timeline_waker waker = {.tid = key->waker};
    if (key->ending == ENDING_OUTSIDER)
        waker = bs_history_outsider(builder->index->history, key->waker);
    if (waker.pid == TIMELINE_KERNEL_PID) {
        waker.pid = waker.tid;
        marker = "[kernel thread]";
    }
    labels->flags |= BS_HAS_WAKER;
    labels->waker_comm = string_of(builder, *waker.comm ? waker.comm : marker);
    labels->waker_pid = waker.pid;
    labels->waker_tid = waker.tid;
    sample->waker_stack = marker_stack(builder, marker);
}

/* The ids are those of the path's table. */
static void add_sample(struct path_builder *builder, struct path_part *part, struct bs_table_sample sample,
                       struct bs_table_labels labels)
{
    labels.span = 0;
    set_waker(builder, &part->key, &sample, &labels);
    sample.labels = checked(builder, bs_sample_table_intern(builder->copy.to, BS_LABELS, &labels));
    if (!builder->copy.failed)
        part->sample = checked(builder, bs_sample_table_add(builder->copy.to, &sample));
}

static void give_to_marker(struct path_builder *builder, struct path_part *part, uint64_t time)
{
    static const char *const MARKERS[] = {"[unsampled]", "[unseen switch]", "[not recorded]"};
    const struct part_key *key = &part->key;
    struct timeline_waker name = bs_history_name(builder->index->history, key->serial);
    struct bs_table_labels labels = {.comm = string_of(builder, name.comm), .pid = name.pid, .tid = key->tid};
    labels.state = key->kind == STEP_KNOWN ? key->state + 1 : 0;
    bool runs = key->kind == STEP_KNOWN && key->state == OFFCPU_RUNNING;
    struct bs_table_sample sample = {
        .stack = marker_stack(builder, runs ? "[running]" : MARKERS[key->kind]),
        .sums = {.total = (double)time, .count = runs ? 0 : (double)part->count},
    };
    add_sample(builder, part, sample, labels);
}

/* Divides whole nanoseconds by weights. Rounding the running sum, rather than each share, keeps it exact. */
struct divider {
    uint64_t left;
    double weight_left;
};

static uint64_t take_share(struct divider *divider, double weight, bool is_last)
{
    double share = round((double)divider->left * (weight / divider->weight_left));
    uint64_t taken =
        !is_last && share >= 0 && share < (double)divider->left ? (uint64_t)share : divider->left;
    divider->left -= taken;
    divider->weight_left -= weight;
    return taken;
}

static void give_to_samples(struct path_builder *builder, struct path_part *part,
                            struct bs_sample_range range, uint64_t time)
{
    const struct bs_table_sample *all = BS_TABLE_SAMPLES(builder->index->table);
    struct divider divider = {.left = time};
    for (size_t i = 0; i < range.count; i++)
        divider.weight_left += all[range.first[i].id].sums.total;
    for (size_t i = 0; i < range.count; i++) {
        struct bs_table_sums whole = all[range.first[i].id].sums;
        double share = (double)take_share(&divider, whole.total, i + 1 == range.count);
        if (share == 0)
            continue;
        struct bs_table_sample sample = bs_table_copy_sample(&builder->copy, all[range.first[i].id]);
        if (builder->copy.failed)
            return;
        bool runs = part->key.state == OFFCPU_RUNNING;
        double count =
            runs ? whole.count * share / whole.total : (double)part->count * share / (double)part->total;
        sample.sums = (struct bs_table_sums){share, round(count), 0};
        sample.flags = runs || part->key.fingerprint ? 0 : BS_ESTIMATED;
        if (!runs && part->key.fingerprint)
            sample.sums.longest = fmin((double)part->longest, share);
        add_sample(builder, part, sample, BS_TABLE_LABELS(builder->copy.to)[sample.labels]);
    }
}

/* Returns false if none of the stacks of the part's bucket is known. */
static bool give_to_bucket(struct path_builder *builder, struct path_part *part)
{
    const struct part_key *key = &part->key;
    size_t count, last = 0;
    const struct bs_stack_share *shares = bs_history_shares(
        builder->index->history, bs_history_part(key->serial, key->bucket, bs_state_is_runnable(key->state)),
        &count);
    struct divider divider = {.left = part->total};
    for (size_t i = 0; i < count; i++) {
        if (samples_of(builder, key, shares[i].fingerprint).count) {
            divider.weight_left += (double)shares[i].time;
            last = i;
        }
    }
    if (divider.weight_left == 0)
        return false;
    for (size_t i = 0; i <= last; i++) {
        struct bs_sample_range range = samples_of(builder, key, shares[i].fingerprint);
        if (range.count)
            give_to_samples(builder, part, range, take_share(&divider, (double)shares[i].time, i == last));
    }
    return true;
}

static void give_stacks(struct path_builder *builder, struct path_part *part)
{
    const struct part_key *key = &part->key;
    if (key->kind == STEP_KNOWN && !key->fingerprint && give_to_bucket(builder, part))
        return;
    struct bs_sample_range range = samples_of(builder, key, key->fingerprint);
    if (key->kind == STEP_KNOWN && range.count)
        give_to_samples(builder, part, range, part->total);
    else
        give_to_marker(builder, part, part->total);
}

static int make_samples(struct path_builder *builder, struct bs_error *error)
{
    struct bs_path_profile *profile = builder->profile;
    if (!(profile->table = bs_sample_table_open(error)) ||
        bs_table_copy_begin(&builder->copy, builder->index->table, profile->table, error) < 0)
        return -1;
    /* The table also gets markers and labels of its own. */
    builder->copy.is_distinct = false;
    struct path_part *parts = builder->parts.items;
    for (uint32_t id = 1; id <= builder->parts.count; id++)
        give_stacks(builder, &parts[id]);
    for (size_t i = 0; parts && i < profile->waits.count; i++)
        profile->waits.items[i].sample = parts[profile->waits.items[i].sample].sample;
    return bs_table_copy_end(&builder->copy, error);
}

int bs_path_profile_build(struct bs_path_profile *profile, const struct bs_sample_index *index,
                          struct bs_path_bounds bounds, uint32_t span, struct bs_error *error)
{
    struct path_builder builder = {.profile = profile, .index = index, .bounds = bounds, .span = span};
    int result = bs_path_walk(index, bounds, add_step, &builder, error);
    if (result == 0)
        result = make_samples(&builder, error);
    bs_id_set_free(&builder.parts);
    return result;
}

void bs_path_profile_free(struct bs_path_profile *profile)
{
    bs_sample_table_release(profile->table);
    free(profile->waits.items);
    for (size_t i = 0; i < profile->timeline.count; i++)
        free(profile->timeline.items[i].items);
    free(profile->timeline.items);
}
