#include "core/profile/call_tree.h"

#include <stdlib.h>

#include "core/profile/stack_fold.h"

/* The start of a stack whose outermost frame names its thread. No node has this id. */
static const uint32_t AT_THREAD = 1U << 31;

struct tree_builder {
    struct bs_stack_fold fold;
    struct bs_call_tree *tree;
    const bool *wanted;
    uint32_t *frame_names; /* by frame, where they are known */
};

static uint32_t name_id(struct tree_builder *builder, uint32_t text, uint32_t kind)
{
    struct bs_tree_name name = {text, kind};
    uint32_t id =
        bs_id_set_intern(&builder->tree->names, (struct bs_id_shape){sizeof(name), sizeof(name)}, &name);
    builder->fold.failed |= !id;
    return id;
}

static uint32_t child(struct tree_builder *builder, uint32_t node, uint32_t name)
{
    node = bs_stacks_intern(&builder->tree->nodes, node, name);
    builder->fold.failed |= !node;
    return node;
}

static uint32_t flame_step(void *context, uint32_t node, uint32_t stack)
{
    struct tree_builder *builder = context;
    uint32_t id = BS_TABLE_STACKS(builder->fold.table)[stack].frame;
    const struct bs_table_frame *frame = &BS_TABLE_FRAMES(builder->fold.table)[id];
    if (node == AT_THREAD)
        return child(builder, BS_TREE_ROOT, name_id(builder, frame->name, BS_NAME_OF_THREAD));
    if (!builder->frame_names[id])
        builder->frame_names[id] = name_id(builder, frame->name, frame->kind);
    return child(builder, node, builder->frame_names[id]);
}

static uint32_t flame_leaf(struct tree_builder *builder, const struct bs_table_sample *sample)
{
    struct bs_table_labels labels = bs_labels_of(builder->fold.table, sample->labels);
    uint32_t node = BS_TREE_ROOT;
    if (labels.flags & BS_ROOTED && sample->stack)
        node = AT_THREAD;
    else if (labels.comm || !sample->stack)
        node = child(builder, node,
                     name_id(builder, labels.comm, labels.comm ? BS_NAME_OF_THREAD : BS_FRAME_MARK));
    node = bs_stack_fold(&builder->fold, node, sample->stack);
    if (labels.state > BS_LABEL_RUNNING)
        node = child(builder, node, name_id(builder, labels.waker_comm, BS_NAME_OF_WAIT + labels.state));
    if (labels.cause)
        node = child(builder, node, name_id(builder, labels.cause, BS_NAME_OF_CAUSE));
    return node;
}

static uint32_t callee_step(void *context, uint32_t node, uint32_t stack)
{
    struct tree_builder *builder = context;
    uint32_t id = BS_TABLE_STACKS(builder->fold.table)[stack].frame;
    if (!node)
        return builder->wanted[id] ? BS_TREE_ROOT : 0;
    if (!builder->frame_names[id])
        builder->frame_names[id] = name_id(builder, BS_TABLE_FRAMES(builder->fold.table)[id].name, 0);
    return child(builder, node, builder->frame_names[id]);
}

static uint32_t callee_leaf(struct tree_builder *builder, const struct bs_table_sample *sample)
{
    uint32_t node = bs_stack_fold(&builder->fold, builder->wanted ? 0 : BS_TREE_ROOT, sample->stack);
    return node ? child(builder, node, name_id(builder, 0, 0)) : 0;
}

static int build(struct tree_builder *builder, struct bs_sample_table *table,
                 uint32_t (*leaf_of)(struct tree_builder *, const struct bs_table_sample *),
                 struct bs_error *error)
{
    struct bs_call_tree *tree = builder->tree;
    uint32_t count = table->parts[BS_SAMPLES].count;
    builder->fold.table = tree->table = bs_sample_table_share(table);
    builder->fold.context = builder;
    builder->frame_names = calloc(table->parts[BS_FRAMES].count + 1, sizeof(uint32_t));
    tree->leaves = calloc(count + 1, sizeof(uint32_t));
    builder->fold.failed = !builder->frame_names || !tree->leaves;
    child(builder, 0, 0);
    for (uint32_t id = 1; id <= count && !builder->fold.failed; id++)
        tree->leaves[id] = leaf_of(builder, &BS_TABLE_SAMPLES(table)[id]);
    free(builder->frame_names);
    bs_id_set_drop_index(&tree->nodes);
    bs_id_set_drop_index(&tree->names);
    return bs_stack_fold_end(&builder->fold, error);
}

int bs_call_tree_of_flames(struct bs_call_tree *tree, struct bs_sample_table *table, struct bs_error *error)
{
    struct tree_builder builder = {.fold.step = flame_step, .tree = tree};
    return build(&builder, table, flame_leaf, error);
}

int bs_call_tree_of_callees(struct bs_call_tree *tree, struct bs_sample_table *table, const bool *wanted,
                            struct bs_error *error)
{
    struct tree_builder builder = {.fold.step = callee_step, .tree = tree, .wanted = wanted};
    return build(&builder, table, callee_leaf, error);
}

int bs_call_tree_sum(struct bs_call_tree *tree, struct bs_error *error)
{
    if (tree->sums)
        return 0;
    struct bs_tree_sums *sums = tree->sums = calloc(tree->nodes.count + 1, sizeof(*sums));
    if (!sums)
        return bs_fail_memory(error);
    for (uint32_t id = 1; id <= tree->table->parts[BS_SAMPLES].count; id++) {
        const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(tree->table)[id];
        struct bs_tree_sums *leaf = &sums[tree->leaves[id]];
        *(sample->flags & BS_BEFORE ? &leaf->before_total : &leaf->total) += sample->sums.total;
        leaf->count += sample->sums.count;
    }
    for (uint32_t node = tree->nodes.count; node > BS_TREE_ROOT; node--) {
        struct bs_tree_sums *parent = &sums[BS_TREE_NODES(tree)[node].caller];
        parent->total += sums[node].total;
        parent->count += sums[node].count;
        parent->before_total += sums[node].before_total;
        sums[node].next_sibling = parent->first_child;
        parent->first_child = node;
    }
    return 0;
}

void bs_call_tree_free(struct bs_call_tree *tree)
{
    bs_sample_table_release(tree->table);
    bs_id_set_free(&tree->nodes);
    bs_id_set_free(&tree->names);
    free(tree->leaves);
    free(tree->sums);
}
