#include "core/profile/frame_map.h"

#include "core/profile/stack_fold.h"
#include "core/profile/table_copy.h"
#include "core/profile/table_fields.h"

/* The value of a stack is its new id, with these bits, which no id has. */
static const uint32_t IS_CLOSED = 1U << 31, LEAF_WAS_RENAMED = 1U << 30, ID_BITS = (1U << 30) - 1;

struct frame_mapper {
    struct bs_stack_fold fold;
    struct bs_table_copy copy;
    const struct bs_frame_change *changes;
};

static uint32_t map_stack(void *context, uint32_t outer, uint32_t stack)
{
    struct frame_mapper *mapper = context;
    const struct bs_sample_table *from = mapper->copy.from;
    struct bs_sample_table *to = mapper->copy.to;
    uint32_t frame = BS_TABLE_STACKS(from)[stack].frame;
    struct bs_frame_change change = mapper->changes[frame];
    uint32_t closed = change.is_last ? IS_CLOSED : 0;
    if (outer & IS_CLOSED || !change.frame)
        return outer | closed;
    uint32_t name = BS_TABLE_FRAMES(to)[change.frame].name, mapped = outer & ID_BITS;
    bool is_renamed =
        name != bs_table_copy_item(&mapper->copy, BS_STRINGS, BS_TABLE_FRAMES(from)[frame].name);
    /* Neighbours that were given one name become one frame; true recursion stays. */
    bool repeats = mapped && BS_TABLE_FRAMES(to)[BS_TABLE_STACKS(to)[mapped].frame].name == name;
    if (!repeats || !(is_renamed || outer & LEAF_WAS_RENAMED)) {
        mapped = bs_stacks_intern(&to->parts[BS_STACKS], mapped, change.frame);
        mapper->fold.failed |= !mapped;
    }
    return mapped | closed | (is_renamed ? LEAF_WAS_RENAMED : 0);
}

static bool drops_outermost(const struct frame_mapper *mapper, uint32_t stack)
{
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(mapper->copy.from);
    while (stack && stacks[stack].caller)
        stack = stacks[stack].caller;
    return !stack || !mapper->changes[stacks[stack].frame].frame;
}

static void map_sample(struct frame_mapper *mapper, struct bs_table_sample sample)
{
    struct bs_sample_table *to = mapper->copy.to;
    sample.labels = bs_table_copy_item(&mapper->copy, BS_LABELS, sample.labels);
    struct bs_table_labels labels = bs_labels_of(to, sample.labels);
    if (labels.flags & BS_ROOTED && drops_outermost(mapper, sample.stack)) {
        labels.flags &= ~BS_ROOTED;
        sample.labels = bs_sample_table_intern(to, BS_LABELS, &labels);
        mapper->fold.failed |= !sample.labels;
    }
    sample.stack = bs_stack_fold(&mapper->fold, 0, sample.stack) & ID_BITS;
    sample.waker_stack = bs_stack_fold(&mapper->fold, 0, sample.waker_stack) & ID_BITS;
    mapper->fold.failed |= !bs_sample_table_append(to, BS_SAMPLES, &sample);
}

int bs_table_map_frames(const struct bs_sample_table *from, struct bs_sample_table *to,
                        const struct bs_frame_change *changes, struct bs_error *error)
{
    struct frame_mapper mapper = {.fold = {.table = from, .step = map_stack, .context = &mapper},
                                  .changes = changes};
    if (bs_table_copy_begin(&mapper.copy, from, to, error) < 0)
        return -1;
    mapper.copy.is_distinct = false;
    for (uint32_t id = 1; id <= from->parts[BS_SAMPLES].count && !mapper.fold.failed; id++)
        map_sample(&mapper, BS_TABLE_SAMPLES(from)[id]);
    bs_sample_table_drop_indexes(to);
    int result = bs_stack_fold_end(&mapper.fold, error);
    return bs_table_copy_end(&mapper.copy, error) < 0 ? -1 : result;
}
