#include "core/recorder/table_export.h"

#include <math.h>
#include <stdlib.h>

/* The running time that one set of labels has, and the on-CPU samples that divide it. */
struct running_share {
    double time, weight;
    double weight_seen, time_given;
};

struct labels_of_thread {
    uint64_t tid, labels;
};
static const struct bs_id_shape LABELS_OF_THREAD = {sizeof(uint64_t), sizeof(struct labels_of_thread)};

struct exporter {
    const struct bs_stack_table *from;
    bool is_interval;
    struct bs_table_copy copy;
    struct running_share *shares; /* by the id of their labels */
    struct bs_id_set threads;     /* the last labels under which each has run */
};

static struct bs_table_sample sample_at(const struct exporter *exporter, uint32_t id)
{
    struct bs_table_sample sample = BS_TABLE_SAMPLES(exporter->from->samples)[id];
    sample.sums = bs_stack_table_sums(exporter->from, id, exporter->is_interval);
    return sample;
}

static const struct bs_table_labels *labels_of(const struct exporter *exporter, uint32_t id)
{
    return &BS_TABLE_LABELS(exporter->from->samples)[id];
}

static bool is_running_time(const struct exporter *exporter, const struct bs_table_sample *sample)
{
    return !(sample->flags & BS_ON_CPU) &&
           labels_of(exporter, sample->labels)->state == bs_state_label(OFFCPU_RUNNING);
}

static struct labels_of_thread *thread_of(struct exporter *exporter, uint32_t labels)
{
    uint64_t tid = labels_of(exporter, labels)->tid;
    uint32_t id = tid ? bs_id_set_intern(&exporter->threads, LABELS_OF_THREAD, &tid) : 0;
    return id ? (struct labels_of_thread *)exporter->threads.items + id : NULL;
}

/*
 * A thread has a share for each name and cgroup that it had, and an on-CPU sample that fits none goes to its
 * last one. Returns the labels of the share, or 0 if the thread has no running time.
 */
static uint32_t share_of(struct exporter *exporter, uint32_t labels)
{
    if (labels_of(exporter, labels)->tid && exporter->shares[labels].time > 0)
        return labels;
    const struct labels_of_thread *thread = thread_of(exporter, labels);
    return thread ? (uint32_t)thread->labels : 0;
}

static void find_shares(struct exporter *exporter)
{
    uint32_t count = exporter->from->samples->parts[BS_SAMPLES].count;
    for (uint32_t id = 1; id <= count; id++) {
        struct bs_table_sample sample = sample_at(exporter, id);
        if (sample.sums.total <= 0 || !is_running_time(exporter, &sample))
            continue;
        exporter->shares[sample.labels].time += sample.sums.total;
        struct labels_of_thread *thread = thread_of(exporter, sample.labels);
        if (thread)
            thread->labels = sample.labels;
    }
    for (uint32_t id = 1; id <= count; id++) {
        struct bs_table_sample sample = sample_at(exporter, id);
        if (sample.sums.total > 0 && sample.flags & BS_ON_CPU)
            exporter->shares[share_of(exporter, sample.labels)].weight += sample.sums.total;
    }
}

/* Turns a sample of an off-CPU recording into one of its result. Returns false if it has no place there. */
static bool divide_running_time(struct exporter *exporter, struct bs_table_sample *sample)
{
    if (sample->flags & BS_ON_CPU) {
        if (!(sample->labels = share_of(exporter, sample->labels)))
            return false;
        /* Rounding the running sum, rather than each part, keeps the total exact. */
        struct running_share *share = &exporter->shares[sample->labels];
        share->weight_seen += sample->sums.total;
        sample->sums.total = round(share->time * (share->weight_seen / share->weight)) - share->time_given;
        share->time_given += sample->sums.total;
        sample->flags = 0;
    } else if (is_running_time(exporter, sample)) {
        if (exporter->shares[sample->labels].weight > 0)
            return false;
        const uint32_t *marks = exporter->from->marks;
        *sample = (struct bs_table_sample){
            .stack = sample->stack == marks[BS_MARK_LOST] ? sample->stack : marks[BS_MARK_RUNNING],
            .labels = sample->labels,
            .sums.total = sample->sums.total,
        };
    }
    sample->sums.count = round(sample->sums.count);
    return true;
}

static void export_sample(struct exporter *exporter, struct bs_table_sample sample)
{
    struct bs_sample_table *to = exporter->copy.to;
    sample = bs_table_copy_sample(&exporter->copy, sample);
    sample.flags &= ~BS_ON_CPU;
    uint32_t id = bs_sample_table_intern(to, BS_SAMPLES, &sample);
    if (id)
        bs_table_sums_add(&BS_TABLE_SAMPLES(to)[id].sums, &sample.sums);
    exporter->copy.failed |= !id;
}

static int sum_under(const struct bs_sample_table *table, uint32_t marker, double *sum,
                     struct bs_error *error)
{
    if (!marker)
        return 0;
    uint32_t count = table->parts[BS_STACKS].count;
    bool *is_under = calloc(count + 1, sizeof(*is_under));
    if (!is_under)
        return bs_fail_memory(error);
    for (uint32_t id = marker; id <= count; id++)
        is_under[id] = id == marker || is_under[BS_TABLE_STACKS(table)[id].caller];
    for (uint32_t id = 1; id <= table->parts[BS_SAMPLES].count; id++)
        if (is_under[BS_TABLE_SAMPLES(table)[id].stack])
            *sum += BS_TABLE_SAMPLES(table)[id].sums.total;
    free(is_under);
    return 0;
}

static int fill(struct exporter *exporter, struct bs_export *export, struct bs_error *error)
{
    const struct bs_stack_table *from = exporter->from;
    if (bs_table_copy_begin(&exporter->copy, from->samples, export->table, error) < 0)
        return -1;
    if (from->has_waits)
        find_shares(exporter);
    for (uint32_t id = 1; id <= from->samples->parts[BS_SAMPLES].count; id++) {
        struct bs_table_sample sample = sample_at(exporter, id);
        if (sample.sums.total > 0 && (!from->has_waits || divide_running_time(exporter, &sample))) {
            export_sample(exporter, sample);
            export->total += sample.sums.total;
        }
    }
    uint32_t lost = exporter->copy.ids[BS_STACKS][from->marks[BS_MARK_LOST]];
    uint32_t truncated = exporter->copy.ids[BS_STACKS][from->marks[BS_MARK_TRUNCATED]];
    if (bs_table_copy_end(&exporter->copy, error) < 0)
        return -1;
    bs_sample_table_drop_indexes(export->table);
    if (sum_under(export->table, lost, &export->lost, error) < 0)
        return -1;
    return sum_under(export->table, truncated, &export->truncated, error);
}

int bs_export_table(const struct bs_stack_table *table, bool is_interval, struct bs_export *export,
                    struct bs_error *error)
{
    *export = (struct bs_export){.table = bs_sample_table_open(error)};
    if (!export->table)
        return -1;
    struct exporter exporter = {.from = table, .is_interval = is_interval};
    exporter.shares = calloc(table->samples->parts[BS_LABELS].count + 1, sizeof(*exporter.shares));
    int result = exporter.shares ? fill(&exporter, export, error) : bs_fail_memory(error);
    free(exporter.shares);
    bs_id_set_free(&exporter.threads);
    if (result < 0) {
        bs_sample_table_release(export->table);
        export->table = NULL;
    }
    return result;
}
