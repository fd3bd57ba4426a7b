#include "core/trace/stack_sums.h"

#include <string.h>

bool bs_stack_sums_add(struct bs_stack_table *table, const struct point_event *event, bool by_value)
{
    int64_t weight = by_value ? (int64_t)event->values[0] : 1;
    bool is_amount = weight >= 0 && !(by_value && event->unknown & 1);
    struct bs_sample_table *samples = table->samples;
    struct bs_table_labels labels = {
        .comm =
            bs_sample_table_intern_string(samples, event->comm, strnlen(event->comm, sizeof(event->comm))),
        .pid = event->pid,
        .tid = event->tid,
    };
    struct bs_table_sample sample = {
        .stack = event->stack,
        .labels = bs_sample_table_intern(samples, BS_LABELS, &labels),
        .sums = {.total = is_amount ? (double)weight : 0, .count = 1},
    };
    if (!sample.labels || !bs_sample_table_add(samples, &sample)) {
        table->overflows += event->stack != table->marks[BS_MARK_LOST];
        bs_table_sums_add(&BS_TABLE_SAMPLES(samples)[table->last_resort[0]].sums, &sample.sums);
    }
    if (bs_stack_table_is_full(table))
        bs_stack_table_refuse_stacks(table);
    return is_amount;
}

static int copy_sums(const struct bs_stack_table *table, struct bs_sample_table *to, struct bs_error *error)
{
    struct bs_table_copy copy;
    if (bs_table_copy_begin(&copy, table->samples, to, error) < 0)
        return -1;
    for (uint32_t id = 1; id <= table->samples->parts[BS_SAMPLES].count; id++) {
        struct bs_table_sample sample = BS_TABLE_SAMPLES(table->samples)[id];
        if (sample.sums.count == 0)
            continue;
        /* That sample has a state, which events lack. */
        if (id == table->last_resort[0])
            sample.labels = 0;
        sample = bs_table_copy_sample(&copy, sample);
        copy.failed |= !bs_sample_table_add(to, &sample);
    }
    return bs_table_copy_end(&copy, error);
}

struct bs_sample_table *bs_stack_sums_take(struct bs_stack_table *table, struct bs_error *error)
{
    struct bs_sample_table *sums = bs_sample_table_open(error);
    if (!sums || copy_sums(table, sums, error) < 0 || bs_stack_table_renew(table, NULL, NULL, error) < 0) {
        bs_sample_table_release(sums);
        return NULL;
    }
    bs_sample_table_finish(sums);
    return sums;
}
