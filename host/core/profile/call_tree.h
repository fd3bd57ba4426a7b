/* The stacks of a table as one tree of names, from the roots down: for flame graphs, and for callees. */
#ifndef BS_CALL_TREE_H
#define BS_CALL_TREE_H

#include "core/profile/table_fields.h"

enum {
    BS_TREE_ROOT = 1
};

/* The kinds of a name, after those of frames. */
enum {
    BS_NAME_OF_THREAD = BS_FRAME_KINDS,
    BS_NAME_OF_CAUSE,
    BS_NAME_OF_WAIT, /* plus the state; its text is the waker's comm */
};

struct bs_tree_name {
    uint32_t text; /* a string of the table, or 0 */
    uint32_t kind;
};

/* With all that is below the node. */
struct bs_tree_sums {
    double total, count, before_total;
    uint32_t first_child, next_sibling;
};

/* A zeroed value is empty. */
struct bs_call_tree {
    struct bs_sample_table *table;
    struct bs_id_set nodes; /* of struct bs_table_stack, whose `frame` is a name */
    struct bs_id_set names;
    uint32_t *leaves;          /* by sample; 0 for one that is left out */
    struct bs_tree_sums *sums; /* by node, after bs_call_tree_sum */
};

#define BS_TREE_NODES(tree) ((const struct bs_table_stack *)(tree)->nodes.items)
#define BS_TREE_NAMES(tree) ((const struct bs_tree_name *)(tree)->names.items)

/* Free the tree whatever the result. A sample's path is its thread, its frames, and last the state and cause
 * of a wait.
 */
int bs_call_tree_of_flames(struct bs_call_tree *tree, struct bs_sample_table *table, struct bs_error *error);

/*
 * A sample's path is what its outermost wanted frame calls, and last a name without text. `wanted` is by
 * frame; if it is NULL, the path is the whole stack. Kinds are not told apart.
 */
int bs_call_tree_of_callees(struct bs_call_tree *tree, struct bs_sample_table *table, const bool *wanted,
                            struct bs_error *error);

int bs_call_tree_sum(struct bs_call_tree *tree, struct bs_error *error);
void bs_call_tree_free(struct bs_call_tree *tree);

#endif
