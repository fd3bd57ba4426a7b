#include "core/recorder/spans/span_recorder.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/recorder/memory_parts.h"
#include "core/recorder/spans/span_rows.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

struct bs_span_recorder {
    struct bs_wall_profile *profile;
    uint64_t slower;
    struct bs_kept_spans kept;
    uint64_t unkept;
    uint64_t cut_short; /* the spans that were open when the recording stopped */

    struct bs_span_stacks held;
    struct bs_span_stack_list taken, typical;
    BS_ARRAY(struct span_record) ended; /* they wait for their on-CPU samples */
    size_t most_ended;

    int map;
    struct span_sums sums; /* as far as the profile has their time */
};

struct bs_span_recorder *bs_span_recorder_open(struct bs_wall_profile *profile,
                                               const struct bs_span_options *options, size_t share,
                                               struct bs_error *error)
{
    struct bs_span_recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder) {
        bs_fail_memory(error);
        return NULL;
    }
    recorder->profile = profile;
    recorder->slower = options->slower;
    recorder->kept.room = share * BS_SPANS_SHARES;
    recorder->kept.has_texts = options->has_text_labels;
    /* The threads have no sample weights of their own, so this takes their room. */
    recorder->held.most = share * BS_WEIGHTS_SHARES / 2 / sizeof(struct bs_span_stack);
    recorder->most_ended = share * BS_WEIGHTS_SHARES / 4 / sizeof(struct span_record);
    recorder->map = bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, "span_sums", sizeof(uint32_t),
                                   sizeof(struct span_sums), 1, NULL);
    if (recorder->map >= 0)
        return recorder;
    bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot create the map of spans");
    free(recorder);
    return NULL;
}

void bs_span_recorder_close(struct bs_span_recorder *recorder)
{
    if (!recorder)
        return;
    bs_close(&recorder->map);
    bs_kept_spans_free(&recorder->kept);
    bs_span_stacks_clear(&recorder->held);
    free(recorder->taken.all.items);
    free(recorder->typical.all.items);
    free(recorder->ended.items);
    free(recorder);
}

int bs_span_recorder_sums(const struct bs_span_recorder *recorder)
{
    return recorder->map;
}

static void add_part_of_wait(struct bs_span_recorder *recorder, const struct bs_wall_entry *entry,
                             const struct offcpu_record *record, uint64_t length, uint64_t end)
{
    if (!length)
        return;
    /* Every long wait has a record, so none of them represents others. */
    bool is_long = record->length.time + record->length.queued >= record->long_wait;
    double others = is_long ? 0 : MAX((double)record->sample_weight / WEIGHT_ONE - 1, 0);
    struct bs_span_stack stack = {
        .tag = record->span,
        .ended_at = length >= recorder->profile->threshold ? end : 0,
        .key = bs_wall_profile_key(recorder->profile, entry),
        .exact = (double)length,
        .exact_count = 1,
        .longest = (double)length,
        .weight = (double)length * others,
        .weight_count = others,
    };
    bs_span_stacks_add(&recorder->held, &stack);
}

void bs_span_recorder_add_wait(struct bs_span_recorder *recorder, struct bs_wall_entry entry,
                               const struct offcpu_record *record)
{
    entry.state = offcpu_state_of(record->bucket);
    add_part_of_wait(recorder, &entry, record, record->length.time, record->time - record->length.queued);
    entry.state = OFFCPU_QUEUED;
    add_part_of_wait(recorder, &entry, record, record->length.queued, record->time);
}

void bs_span_recorder_add_open_wait(struct bs_span_recorder *recorder, struct bs_wall_entry entry,
                                    const struct offcpu_totals *totals)
{
    struct bs_wall_profile *profile = recorder->profile;
    if (!profile->in_snapshot || !profile->is_last_snapshot || !totals->span.innermost ||
        totals->open.time + totals->open.queued < recorder->slower)
        return;
    const double lengths[] = {(double)totals->open.time, (double)totals->open.queued};
    for (size_t part = 0; part < 2; part++) {
        entry.state = part ? OFFCPU_QUEUED : offcpu_state_of(totals->bucket);
        struct bs_row_key key = bs_wall_profile_key(profile, &entry);
        key.labels.span = BS_STUCK_SPANS;
        if (lengths[part] > 0)
            bs_stack_table_add(profile->table, &key, 0,
                               &(struct bs_table_sums){lengths[part], 1, lengths[part]});
    }
}

void bs_span_recorder_change_keys(struct bs_span_recorder *recorder, uint32_t tid, uint64_t tag,
                                  bs_key_changer *change, void *context)
{
    bs_span_stacks_change_keys(&recorder->held, tid, tag, change, context);
}

bool bs_span_recorder_is_open(struct bs_span_recorder *recorder, uint32_t tid, uint64_t time)
{
    return bs_span_stacks_tag_at(&recorder->held, tid, time) != 0;
}

void bs_span_recorder_add_sample(struct bs_span_recorder *recorder, const struct bs_row_key *key,
                                 uint64_t time, double period)
{
    struct bs_span_stack stack = {
        .tag = bs_span_stacks_tag_at(&recorder->held, key->labels.tid, time),
        .key = *key,
        .exact_count = 1,
        .weight = period,
    };
    stack.key.labels.state = bs_state_label(OFFCPU_RUNNING);
    if (stack.tag)
        bs_span_stacks_add(&recorder->held, &stack);
    if (recorder->profile->timeline) {
        stack.key.labels.span = BS_ALL_TIME;
        bs_stack_table_add(recorder->profile->table, &stack.key, 0, &(struct bs_table_sums){period, 1, 0});
    }
}

/* Typical spans are divided all together, and only some of them have stacks. So each stack is a weight. */
static void add_to_typical(struct bs_span_recorder *recorder, struct bs_span_stack stack)
{
    stack.tag = stack.ended_at = 0;
    stack.weight += stack.exact;
    stack.exact = 0;
    recorder->held.dropped += !bs_span_stack_list_add(&recorder->typical, &stack);
}

static void settle(struct bs_span_recorder *recorder, const struct span_record *record)
{
    struct bs_span_stack_list *taken = &recorder->taken;
    taken->all.count = 0;
    /* A span also takes the stacks of those inside it that never ended. */
    uint64_t last = record->event == SPAN_ABANDONED ? record->tag : record->time;
    bs_span_stacks_take(&recorder->held, record->thread.tid, record->tag, last, taken);
    if (record->event == SPAN_WAS_SLOW) {
        uint32_t number = bs_kept_spans_add(&recorder->kept, record);
        recorder->unkept += !number;
        bs_span_rows_add(recorder->profile, taken, record->own, &record->thread, number);
        return;
    }
    for (size_t i = 0; i < taken->all.count; i++) {
        struct bs_span_stack *stack = &taken->all.items[i];
        if (record->event == SPAN_WAS_TYPICAL && !stack->is_typical) {
            add_to_typical(recorder, *stack);
            stack->is_typical = true;
        }
        stack->tag = record->outer;
        if (stack->tag)
            bs_span_stacks_add(&recorder->held, stack);
    }
}

static void settle_first(struct bs_span_recorder *recorder, size_t count)
{
    struct span_record *ended = recorder->ended.items;
    if (!count)
        return;
    for (size_t i = 0; i < count; i++)
        settle(recorder, &ended[i]);
    recorder->ended.count -= count;
    memmove(ended, ended + count, recorder->ended.count * sizeof(*ended));
}

void bs_span_recorder_read(struct bs_span_recorder *recorder, const struct span_record *record)
{
    if (record->event == SPAN_SAMPLED) {
        bs_span_stacks_tag_samples(&recorder->held, record->thread.tid, record->time, record->tag);
        return;
    }
    /* Those spans go without the on-CPU samples that are still to come. Their times stay exact. */
    if (recorder->ended.count >= recorder->most_ended)
        settle_first(recorder, recorder->ended.count / 2);
    struct bs_error ignored;
    struct span_record *slot = BS_PUSH(&recorder->ended, &ignored);
    if (slot)
        memcpy(slot, record, MIN(record->size, sizeof(*slot)));
    else
        settle(recorder, record);
}

static int read_sums(const struct bs_span_recorder *recorder, struct span_sums *sums, struct bs_error *error)
{
    enum {
        WORDS = sizeof(*sums) / sizeof(__u64)
    };
    int cpus = libbpf_num_possible_cpus();
    if (cpus < 0)
        return bs_fail_errno(error, -cpus, "cannot count the CPUs");
    __u64 *words = calloc((size_t)cpus * WORDS, sizeof(*words));
    if (!words)
        return bs_fail_memory(error);
    int result = bpf_map_lookup_elem(recorder->map, &(uint32_t){0}, words);
    for (size_t i = WORDS; i < (size_t)cpus * WORDS; i++)
        words[i % WORDS] += words[i];
    memcpy(sums, words, sizeof(*sums));
    free(words);
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_TRACING, "cannot read the sums of spans") : 0;
}

/* Adds the time of the spans that the kernel has only summed. */
static int add_sums(struct bs_span_recorder *recorder, struct bs_error *error)
{
    struct span_sums sums = {0};
    if (read_sums(recorder, &sums, error) < 0)
        return -1;
    __u64 typical[SPAN_PARTS];
    for (enum offcpu_state state = 0; state < OFFCPU_STATES; state++) {
        typical[state] = sums.typical_parts[state] - recorder->sums.typical_parts[state];
        double unsent = (double)(sums.unsent_parts[state] - recorder->sums.unsent_parts[state]);
        bs_span_rows_add_mark(recorder->profile, BS_MARK_LOST, state, unsent, NULL, 0);
    }
    bs_span_rows_add(recorder->profile, &recorder->typical, typical, NULL, BS_TYPICAL_SPANS);
    recorder->typical.all.count = 0;
    recorder->sums = sums;
    return 0;
}

int bs_span_recorder_poll(struct bs_span_recorder *recorder, uint64_t horizon, struct bs_error *error)
{
    size_t count = 0;
    while (count < recorder->ended.count && recorder->ended.items[count].time <= horizon)
        count++;
    settle_first(recorder, count);
    return recorder->typical.all.count > recorder->held.most / 2 ? add_sums(recorder, error) : 0;
}

static uint64_t open_spans_in(const struct span_sums *sums)
{
    uint64_t closed = sums->unfinished + sums->moved;
    for (size_t i = 0; i < PROBE_BUCKETS; i++)
        closed += sums->buckets[i];
    return sums->begun - MIN(closed, sums->begun);
}

int bs_span_recorder_snapshot(struct bs_span_recorder *recorder, uint64_t horizon, bool last,
                              uint64_t counts[BS_RECORDER_COUNTS], struct bs_error *error)
{
    if (bs_span_recorder_poll(recorder, horizon, error) < 0 || add_sums(recorder, error) < 0)
        return -1;
    const struct span_sums *sums = &recorder->sums;
    if (last)
        recorder->cut_short = MAX(recorder->cut_short, open_spans_in(sums));
    counts[BS_COUNT_SLOW_SPANS] = sums->slow;
    counts[BS_COUNT_NESTED_SPANS] = sums->nested;
    counts[BS_COUNT_UNFINISHED_SPANS] = sums->unfinished + recorder->cut_short;
    counts[BS_COUNT_MOVED_SPANS] = sums->moved;
    counts[BS_COUNT_UNSENT_SPANS] = sums->unsent;
    counts[BS_COUNT_KEPT_SPANS] = recorder->kept.latest;
    counts[BS_COUNT_UNKEPT_SPANS] = recorder->unkept;
    counts[BS_COUNT_SPAN_STACKS] = recorder->held.dropped;
    memcpy(&counts[BS_COUNT_SPAN_BUCKETS], sums->buckets, sizeof(sums->buckets));
    return 0;
}

void bs_span_recorder_stop(struct bs_span_recorder *recorder)
{
    recorder->ended.count = 0;
    bs_span_stacks_clear(&recorder->held);
}

struct bs_kept_spans *bs_span_recorder_kept(struct bs_span_recorder *recorder)
{
    return &recorder->kept;
}

void bs_span_recorder_carry_over(struct bs_span_recorder *recorder, struct bs_table_copy *copy)
{
    bs_span_stacks_carry_over(&recorder->held, copy);
    bs_span_stack_list_carry_over(&recorder->typical, copy);
}
