#include "core/profile/table_copy.h"

#include <stdlib.h>

static bool has_only_strings(const struct bs_sample_table *table)
{
    for (size_t part = 0; part < BS_TABLE_PARTS; part++)
        if (part != BS_STRINGS && table->parts[part].count)
            return false;
    return true;
}

int bs_table_copy_begin(struct bs_table_copy *copy, const struct bs_sample_table *from,
                        struct bs_sample_table *to, struct bs_error *error)
{
    *copy = (struct bs_table_copy){.from = from, .to = to, .is_distinct = has_only_strings(to)};
    for (size_t part = 0; part < BS_SAMPLES; part++) {
        copy->ids[part] = calloc(from->parts[part].count + 1, sizeof(uint32_t));
        copy->failed |= !copy->ids[part];
    }
    return copy->failed ? bs_table_copy_end(copy, error) : 0;
}

int bs_table_copy_end(struct bs_table_copy *copy, struct bs_error *error)
{
    for (size_t part = 0; part < BS_SAMPLES; part++)
        free(copy->ids[part]);
    return copy->failed ? bs_fail_memory(error) : 0;
}

static uint32_t remember(struct bs_table_copy *copy, enum bs_table_part part, uint32_t id, uint32_t new_id)
{
    copy->failed |= !new_id;
    return copy->ids[part][id] = new_id;
}

static uint32_t add(struct bs_table_copy *copy, enum bs_table_part part, uint32_t id, const void *item)
{
    return remember(copy, part, id,
                    copy->is_distinct ? bs_sample_table_append(copy->to, part, item)
                                      : bs_sample_table_intern(copy->to, part, item));
}

static uint32_t copy_string(struct bs_table_copy *copy, uint32_t id)
{
    if (!id || copy->ids[BS_STRINGS][id])
        return copy->ids[BS_STRINGS][id];
    size_t length;
    const char *text = bs_sample_table_string(copy->from, id, &length);
    return remember(copy, BS_STRINGS, id, bs_sample_table_intern_string(copy->to, text, length));
}

static uint32_t copy_mapping(struct bs_table_copy *copy, uint32_t id)
{
    if (!id || copy->ids[BS_MAPPINGS][id])
        return copy->ids[BS_MAPPINGS][id];
    struct bs_table_mapping mapping = BS_TABLE_MAPPINGS(copy->from)[id];
    mapping.path = copy_string(copy, mapping.path);
    mapping.build_id = copy_string(copy, mapping.build_id);
    return add(copy, BS_MAPPINGS, id, &mapping);
}

static uint32_t copy_frame(struct bs_table_copy *copy, uint32_t id)
{
    if (!id || copy->ids[BS_FRAMES][id])
        return copy->ids[BS_FRAMES][id];
    struct bs_table_frame frame = BS_TABLE_FRAMES(copy->from)[id];
    frame.name = copy_string(copy, frame.name);
    frame.mapping = copy_mapping(copy, frame.mapping);
    frame.file = copy_string(copy, frame.file);
    frame.source = copy_string(copy, frame.source);
    frame.program = copy_string(copy, frame.program);
    return add(copy, BS_FRAMES, id, &frame);
}

/*
 * A stack can be too deep for recursion. On the way out, each stack that has no copy yet lends its place in
 * `ids` to hold its callee, which leads the way back in.
 */
static uint32_t copy_stack(struct bs_table_copy *copy, uint32_t id)
{
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(copy->from);
    uint32_t *ids = copy->ids[BS_STACKS], callee = 0, outer = id;
    for (; outer && !ids[outer]; outer = stacks[outer].caller) {
        ids[outer] = callee;
        callee = outer;
    }
    uint32_t copied = ids[outer];
    for (uint32_t next = callee; next; next = callee) {
        callee = ids[next];
        struct bs_table_stack stack = {copied, copy_frame(copy, stacks[next].frame)};
        copied = add(copy, BS_STACKS, next, &stack);
    }
    return copied;
}

static uint32_t copy_labels(struct bs_table_copy *copy, uint32_t id)
{
    if (!id || copy->ids[BS_LABELS][id])
        return copy->ids[BS_LABELS][id];
    struct bs_table_labels labels = BS_TABLE_LABELS(copy->from)[id];
    labels.comm = copy_string(copy, labels.comm);
    labels.cgroup = copy_string(copy, labels.cgroup);
    labels.host = copy_string(copy, labels.host);
    labels.waker_comm = copy_string(copy, labels.waker_comm);
    labels.cause = copy_string(copy, labels.cause);
    return add(copy, BS_LABELS, id, &labels);
}

uint32_t bs_table_copy_item(struct bs_table_copy *copy, enum bs_table_part part, uint32_t id)
{
    static uint32_t (*const copiers[BS_SAMPLES])(struct bs_table_copy *, uint32_t) = {
        [BS_STRINGS] = copy_string, [BS_MAPPINGS] = copy_mapping, [BS_FRAMES] = copy_frame,
        [BS_STACKS] = copy_stack,   [BS_LABELS] = copy_labels,
    };
    return copiers[part](copy, id);
}

struct bs_table_sample bs_table_copy_sample(struct bs_table_copy *copy, struct bs_table_sample sample)
{
    sample.stack = copy_stack(copy, sample.stack);
    sample.waker_stack = copy_stack(copy, sample.waker_stack);
    sample.labels = copy_labels(copy, sample.labels);
    return sample;
}
