#include "core/recorder/spans/span_rows.h"

#include <math.h>

/* Of one state. */
struct division {
    double exact, weight;
    double exact_scale, weight_scale;
    double due, given;
};

void bs_span_rows_add_mark(struct bs_wall_profile *profile, enum bs_mark mark, enum offcpu_state state,
                           double time, const struct offcpu_thread *thread, uint32_t span)
{
    if (time <= 0)
        return;
    struct bs_wall_entry entry = {.thread = thread, .stack = profile->table->marks[mark], .state = state};
    struct bs_row_key key = bs_wall_profile_key(profile, &entry);
    key.labels.span = span;
    bs_stack_table_add(profile->table, &key, 0, &(struct bs_table_sums){.total = time});
}

static enum offcpu_state state_of(const struct bs_span_stack *stack)
{
    return stack->key.labels.state - bs_state_label(0);
}

static void add_row(struct bs_wall_profile *profile, const struct bs_span_stack *stack,
                    struct division *division, uint32_t span)
{
    /* Rounding the running sum, rather than each part, keeps the total exact. */
    division->due += stack->exact * division->exact_scale + stack->weight * division->weight_scale;
    double total = round(division->due) - division->given;
    double others = round(stack->weight_count * division->weight_scale);
    division->given += total;
    struct bs_row_key key = stack->key;
    key.labels.span = span;
    struct bs_table_sums sums = {total, stack->exact_count + others, stack->longest};
    if (total > 0)
        bs_stack_table_add(profile->table, &key, others > 0 ? BS_ESTIMATED : 0, &sums);
    if (stack->ended_at)
        bs_wall_profile_list_wait(
            profile,
            (struct bs_long_wait){key, stack->ended_at - (uint64_t)stack->exact, .end = stack->ended_at});
}

void bs_span_rows_add(struct bs_wall_profile *profile, const struct bs_span_stack_list *stacks,
                      const __u64 parts[OFFCPU_STATES], const struct offcpu_thread *thread, uint32_t span)
{
    struct division divisions[OFFCPU_STATES] = {0};
    for (size_t i = 0; i < stacks->all.count; i++) {
        const struct bs_span_stack *stack = &stacks->all.items[i];
        divisions[state_of(stack)].exact += stack->exact;
        divisions[state_of(stack)].weight += stack->weight;
    }
    for (enum offcpu_state state = 0; state < OFFCPU_STATES; state++) {
        struct division *division = &divisions[state];
        double rest = (double)parts[state] - division->exact;
        division->exact_scale = rest < 0 ? (double)parts[state] / division->exact : 1;
        division->weight_scale = rest > 0 && division->weight > 0 ? rest / division->weight : 0;
    }
    for (size_t i = 0; i < stacks->all.count; i++)
        add_row(profile, &stacks->all.items[i], &divisions[state_of(&stacks->all.items[i])], span);
    for (enum offcpu_state state = 0; state < OFFCPU_STATES; state++)
        bs_span_rows_add_mark(profile, state == OFFCPU_RUNNING ? BS_MARK_RUNNING : BS_MARK_UNSAMPLED, state,
                              (double)parts[state] - divisions[state].given, thread, span);
}
