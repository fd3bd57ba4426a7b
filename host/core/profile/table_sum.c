#include "core/profile/table_sum.h"

#include <stdlib.h>

#include "core/profile/stack_frames.h"
#include "core/profile/table_copy.h"
#include "core/profile/table_fields.h"

void bs_table_total_add(struct bs_table_total *total, const struct bs_table_sample *sample)
{
    bs_table_sums_add(&total->sums, &sample->sums);
    total->estimated |= sample->flags & BS_ESTIMATED;
    total->has_samples = true;
}

struct bs_table_total bs_table_total(const struct bs_sample_table *table)
{
    struct bs_table_total total = {0};
    for (uint32_t id = 1; id <= table->parts[BS_SAMPLES].count; id++)
        bs_table_total_add(&total, &BS_TABLE_SAMPLES(table)[id]);
    bs_sample_table_page_out(table);
    return total;
}

size_t bs_table_totals_by_labels(const struct bs_sample_table *table, struct bs_table_total *totals,
                                 uint32_t *order)
{
    size_t count = 0;
    for (uint32_t id = 1; id <= table->parts[BS_SAMPLES].count; id++) {
        const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(table)[id];
        if (!totals[sample->labels].has_samples)
            order[count++] = sample->labels;
        bs_table_total_add(&totals[sample->labels], sample);
    }
    return count;
}

struct table_adder {
    struct bs_table_copy copy;
    const struct bs_table_changes *changes;
    uint32_t host;
    bs_frame_ids frames;
};

static uint32_t copy_without_root(struct table_adder *adder, uint32_t stack)
{
    struct bs_table_copy *copy = &adder->copy;
    uint32_t copied = 0;
    copy->failed |= !bs_stack_frames(&copy->from->parts[BS_STACKS], stack, &adder->frames);
    for (size_t outward = adder->frames.count; outward > 1 && !copy->failed; outward--) {
        uint32_t frame = bs_table_copy_item(copy, BS_FRAMES, adder->frames.items[outward - 2]);
        copied = bs_stacks_intern(&copy->to->parts[BS_STACKS], copied, frame);
        copy->failed |= !copied;
    }
    return copied;
}

static void add_changed(struct table_adder *adder, const struct bs_table_sample *original)
{
    struct bs_table_copy *copy = &adder->copy;
    struct bs_table_sample sample = bs_table_copy_sample(copy, *original);
    if (adder->changes->labels)
        sample.labels = adder->changes->labels[original->labels];
    struct bs_table_labels labels = bs_labels_of(copy->to, sample.labels);
    if (adder->changes->drops_roots && labels.flags & BS_ROOTED) {
        sample.stack = copy_without_root(adder, original->stack);
        labels.flags &= ~BS_ROOTED;
    }
    if (!labels.host)
        labels.host = adder->host;
    if (adder->host || adder->changes->drops_roots || !sample.labels)
        sample.labels = bs_sample_table_intern(copy->to, BS_LABELS, &labels);
    sample.flags |= adder->changes->flags;
    copy->failed |= !sample.labels || !bs_sample_table_add(copy->to, &sample);
}

int bs_table_add_all(struct bs_sample_table *to, const struct bs_sample_table *from,
                     const struct bs_table_changes *changes, struct bs_error *error)
{
    struct table_adder adder = {.changes = changes};
    if (bs_table_copy_begin(&adder.copy, from, to, error) < 0)
        return -1;
    if (changes->host) {
        adder.host = bs_sample_table_intern_string(to, changes->host, changes->host_length);
        adder.copy.failed |= !adder.host;
    }
    adder.copy.is_distinct &= !changes->host && !changes->drops_roots && !changes->labels;
    for (uint32_t id = 1; id <= from->parts[BS_SAMPLES].count && !adder.copy.failed; id++)
        add_changed(&adder, &BS_TABLE_SAMPLES(from)[id]);
    bs_sample_table_page_out(from);
    free(adder.frames.items);
    return bs_table_copy_end(&adder.copy, error);
}

struct bs_sample_table *bs_table_summed(struct bs_sample_table *table, struct bs_error *error)
{
    if (table->is_summed)
        return bs_sample_table_share(table);
    struct bs_sample_table *view = bs_sample_table_open_view(table, error);
    for (uint32_t id = 1; view && id <= table->parts[BS_SAMPLES].count; id++) {
        if (!bs_sample_table_add(view, &BS_TABLE_SAMPLES(table)[id])) {
            bs_sample_table_release(view);
            bs_fail_memory(error);
            return NULL;
        }
    }
    if (view)
        bs_sample_table_finish(view);
    return view;
}
