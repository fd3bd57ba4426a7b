#include "core/timeline/sample_index.h"

#include <stdlib.h>

#include "core/timeline/fingerprint.h"

static int compare_keys(const uint64_t *a, const uint64_t *b, size_t words)
{
    for (size_t i = 0; i < words; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

static int compare_samples(const void *left, const void *right)
{
    const struct bs_indexed_sample *a = left, *b = right;
    int order = compare_keys(a->key, b->key, BS_LENGTH(a->key));
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

static uint64_t thread_and_state(uint32_t tid, enum offcpu_state state)
{
    return (uint64_t)tid << 32 | state;
}

int bs_sample_index_build(struct bs_sample_index *index, struct bs_history *history,
                          const struct bs_sample_table *table, struct bs_error *error)
{
    uint32_t count = table->parts[BS_SAMPLES].count;
    *index = (struct bs_sample_index){history, table, calloc(count + 1UL, sizeof(*index->samples)), 0};
    uint64_t *stacks = index->samples ? bs_fingerprint_stacks(table) : NULL;
    if (!stacks)
        return bs_fail_memory(error);
    for (uint32_t id = 1; id <= count; id++) {
        const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(table)[id];
        const struct bs_table_labels *labels =
            sample->labels ? &BS_TABLE_LABELS(table)[sample->labels] : NULL;
        if (!labels || !labels->state || !(sample->sums.total > 0))
            continue;
        enum offcpu_state state = labels->state - 1;
        index->samples[index->count++] = (struct bs_indexed_sample){
            {thread_and_state(labels->tid, state),
             bs_fingerprint_text(bs_sample_table_string(table, labels->comm, NULL)),
             state == OFFCPU_RUNNING ? labels->span
                                     : bs_fingerprint(table, stacks[sample->stack], labels->cause)},
            id};
    }
    free(stacks);
    qsort(index->samples, index->count, sizeof(*index->samples), compare_samples);
    return 0;
}

void bs_sample_index_free(struct bs_sample_index *index)
{
    free(index->samples);
}

/* How many samples come before the key, with or without those that have it. */
static size_t count_up_to(const struct bs_sample_index *index, const uint64_t *key, size_t words,
                          bool with_equal)
{
    size_t low = 0, high = index->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_keys(index->samples[middle].key, key, words) < with_equal)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct bs_sample_range bs_sample_index_find(const struct bs_sample_index *index, struct bs_sample_query query)
{
    struct timeline_waker name = bs_history_name(index->history, query.serial);
    uint64_t key[] = {thread_and_state(query.tid, query.state), bs_fingerprint_text(name.comm),
                      query.fingerprint};
    size_t words = query.fingerprint ? 3 : name.tid ? 2 : 1;
    size_t first = count_up_to(index, key, words, false);
    return (struct bs_sample_range){&index->samples[first], count_up_to(index, key, words, true) - first};
}

const struct bs_table_labels *bs_sample_index_own_labels(const struct bs_sample_index *index, uint32_t tid,
                                                         const struct bs_stretch *wait,
                                                         enum offcpu_state state)
{
    uint64_t own = bs_history_own_stack(index->history, wait, bs_state_is_runnable(state));
    if (!own)
        return NULL;
    struct bs_sample_range range =
        bs_sample_index_find(index, (struct bs_sample_query){tid, wait->serial, state, own});
    return range.count
               ? &BS_TABLE_LABELS(index->table)[BS_TABLE_SAMPLES(index->table)[range.first->id].labels]
               : NULL;
}
