#include "core/profile/table_views.h"

#include <stdlib.h>

#include "core/profile/stack_fold.h"

struct frame_search {
    struct bs_stack_fold fold;
    const bool *wanted;
};

static uint32_t outermost_wanted(void *context, uint32_t found, uint32_t stack)
{
    const struct frame_search *search = context;
    return found || !search->wanted[BS_TABLE_STACKS(search->fold.table)[stack].frame] ? found : stack;
}

static struct bs_sample_table *end_search(struct frame_search *search, struct bs_sample_table *view,
                                          struct bs_error *error)
{
    bs_sample_table_page_out(search->fold.table);
    if (bs_stack_fold_end(&search->fold, error) == 0)
        return view;
    bs_sample_table_release(view);
    return NULL;
}

struct bs_sample_table *bs_table_select(struct bs_sample_table *table, enum bs_table_part part,
                                        const bool *wanted, bool is_inverted, struct bs_error *error)
{
    struct bs_sample_table *view = bs_sample_table_open_view(table, error);
    if (!view)
        return NULL;
    struct frame_search search = {{.table = table, .step = outermost_wanted, .context = &search}, wanted};
    for (uint32_t id = 1; id <= table->parts[BS_SAMPLES].count && !search.fold.failed; id++) {
        const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(table)[id];
        bool matches = part == BS_FRAMES ? bs_stack_fold(&search.fold, 0, sample->stack) != 0
                                         : wanted[part == BS_LABELS ? sample->labels : id];
        search.fold.failed |= matches != is_inverted && !bs_sample_table_append(view, BS_SAMPLES, sample);
    }
    view->is_summed = table->is_summed;
    return end_search(&search, view, error);
}

struct bs_sample_table *bs_table_positive(struct bs_sample_table *table, struct bs_error *error)
{
    uint32_t count = table->parts[BS_SAMPLES].count, positive = 0;
    bool *wanted = calloc(count + 1, sizeof(*wanted));
    if (!wanted) {
        bs_fail_memory(error);
        return NULL;
    }
    for (uint32_t id = 1; id <= count; id++) {
        wanted[id] = BS_TABLE_SAMPLES(table)[id].sums.total > 0;
        positive += wanted[id];
    }
    table = positive == count ? bs_sample_table_share(table)
                              : bs_table_select(table, BS_SAMPLES, wanted, false, error);
    free(wanted);
    return table;
}

struct bs_sample_table *bs_table_callers(struct bs_sample_table *table, const bool *wanted,
                                         struct bs_error *error)
{
    struct bs_sample_table *view = bs_sample_table_open_view(table, error);
    if (!view)
        return NULL;
    struct frame_search search = {{.table = table, .step = outermost_wanted, .context = &search}, wanted};
    for (uint32_t id = 1; id <= table->parts[BS_SAMPLES].count && !search.fold.failed; id++) {
        const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(table)[id];
        uint32_t found = bs_stack_fold(&search.fold, 0, sample->stack);
        if (!found)
            continue;
        struct bs_table_sample caller = {.stack = BS_TABLE_STACKS(table)[found].caller, .sums = sample->sums};
        search.fold.failed |= !bs_sample_table_add(view, &caller);
    }
    bs_sample_table_finish(view);
    return end_search(&search, view, error);
}

int bs_table_used_frames(const struct bs_sample_table *table, bool *used, struct bs_error *error)
{
    bool *reached = calloc(table->parts[BS_STACKS].count + 1, sizeof(*reached));
    if (!reached)
        return bs_fail_memory(error);
    for (uint32_t id = 1; id <= table->parts[BS_SAMPLES].count; id++) {
        reached[BS_TABLE_SAMPLES(table)[id].stack] = true;
        reached[BS_TABLE_SAMPLES(table)[id].waker_stack] = true;
    }
    for (uint32_t id = table->parts[BS_STACKS].count; id > 0; id--) {
        const struct bs_table_stack *stack = &BS_TABLE_STACKS(table)[id];
        reached[stack->caller] |= reached[id];
        used[stack->frame] |= reached[id];
    }
    free(reached);
    return 0;
}
