#include "core/profile/grouping.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const struct bs_id_shape GROUP = {offsetof(struct bs_group, first_sample), sizeof(struct bs_group)};

static bool is_difference(const struct bs_grouping *grouping)
{
    return grouping->options.after_divisor != 0;
}

/* Charges a sample to a group, unless it has been. Returns NULL if memory is out. */
static struct bs_group *charge(struct bs_grouping *grouping, uint32_t id, uint32_t label_key,
                               struct bs_stack_key key)
{
    /* A key above all earlier ones is new, which spares a search. */
    struct bs_group empty = {.label_key = label_key, .stack_key = key.id};
    uint32_t found = key.id > grouping->greatest_key ? bs_id_set_append(&grouping->groups, GROUP, &empty)
                                                     : bs_id_set_intern(&grouping->groups, GROUP, &empty);
    grouping->greatest_key = MAX(grouping->greatest_key, key.id);
    if (!found)
        return NULL;
    struct bs_group *group = &BS_GROUPS(grouping)[found];
    if (group->last_sample == id)
        return group;
    const struct bs_table_frame *frames = BS_TABLE_FRAMES(grouping->table);
    bool lacks_source = grouping->options.kind == BS_BY_LINE && key.frame && !frames[group->frame].source;
    if (!group->first_sample || lacks_source)
        group->frame = key.frame;
    if (!group->first_sample)
        group->first_sample = id;
    else if (grouping->next_member)
        grouping->next_member[group->last_sample] = id;
    group->last_sample = id;

    const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(grouping->table)[id];
    group->estimated |= sample->flags & BS_ESTIMATED;
    if (sample->flags & BS_BEFORE) {
        group->before_total += sample->sums.total;
        group->before_count += sample->sums.count;
    } else {
        bs_table_sums_add(&group->sums, &sample->sums);
    }
    return group;
}

static bool add_sample(struct bs_grouping *grouping, struct bs_stack_keys *keys, uint32_t id,
                       uint32_t label_key)
{
    const struct bs_sample_table *table = grouping->table;
    const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(table)[id];
    struct bs_stack_key key = bs_stack_key_of(keys, sample);
    struct bs_group *group = key.is_skipped ? NULL : charge(grouping, id, label_key, key);
    if (!group || keys->kind != BS_BY_FRAME)
        return group || key.is_skipped;
    if (!is_difference(grouping))
        group->self += sample->sums.total;
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(table);
    for (uint32_t stack = sample->stack; stack && group; stack = stacks[stack].caller) {
        key.frame = stacks[stack].frame;
        key.id = BS_TABLE_FRAMES(table)[key.frame].name;
        group = charge(grouping, id, label_key, key);
    }
    return group;
}

int bs_grouping_fill(struct bs_grouping *grouping, struct bs_sample_table *table,
                     struct bs_grouping_options options, struct bs_error *error)
{
    uint32_t count = table->parts[BS_SAMPLES].count;
    grouping->table = bs_sample_table_share(table);
    grouping->options = options;
    grouping->options.label_keys = NULL;
    if (options.kind != BS_BY_FRAME && !(grouping->next_member = calloc(count + 1, sizeof(uint32_t))))
        return bs_fail_memory(error);
    struct bs_stack_keys keys;
    bs_stack_keys_begin(&keys, table, options.kind);
    for (uint32_t id = 1; id <= count && !keys.fold.failed; id++) {
        uint32_t label_key = options.label_keys ? options.label_keys[BS_TABLE_SAMPLES(table)[id].labels] : 1;
        if (label_key && !add_sample(grouping, &keys, id, label_key))
            keys.fold.failed = true;
    }
    bs_id_set_drop_index(&grouping->groups);
    return bs_stack_keys_end(&keys, error);
}

void bs_grouping_free(struct bs_grouping *grouping)
{
    bs_sample_table_release(grouping->table);
    bs_id_set_free(&grouping->groups);
    free(grouping->next_member);
    free(grouping->texts[0].items);
    free(grouping->texts[1].items);
}

/* One side of a comparison often stays the same, so each keeps its text. */
static const bs_bytes *text_in(struct bs_grouping *grouping, size_t side, uint32_t id, struct bs_error *error)
{
    const struct bs_group *group = &BS_GROUPS(grouping)[id];
    const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(grouping->table)[group->first_sample];
    if (grouping->text_owners[side] != id) {
        int result = bs_stack_key_text(grouping->table, grouping->options.kind, sample, group->frame,
                                       &grouping->texts[side], error);
        grouping->text_owners[side] = result < 0 ? 0 : id;
    }
    return grouping->text_owners[side] ? &grouping->texts[side] : NULL;
}

const bs_bytes *bs_grouping_text(struct bs_grouping *grouping, uint32_t id, struct bs_error *error)
{
    return text_in(grouping, 0, id, error);
}

struct ranked_group {
    double size;
    uint32_t id;
};

struct group_ranking {
    struct bs_grouping *grouping;
    bool keeps_order, failed;
    struct bs_error *error;
};

static int compare_keys(struct group_ranking *ranking, uint32_t a, uint32_t b)
{
    const struct bs_group *groups = BS_GROUPS(ranking->grouping);
    if (groups[a].label_key != groups[b].label_key)
        return groups[a].label_key < groups[b].label_key ? -1 : 1;
    const bs_bytes *left = text_in(ranking->grouping, 0, a, ranking->error);
    const bs_bytes *right = text_in(ranking->grouping, 1, b, ranking->error);
    if (!left || !right) {
        ranking->failed = true;
        return 0;
    }
    int order = memcmp(left->items, right->items, MIN(left->count, right->count));
    return order ? order : (left->count > right->count) - (left->count < right->count);
}

static int compare(const void *left, const void *right, void *context)
{
    const struct ranked_group *a = left, *b = right;
    struct group_ranking *ranking = context;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    int order = ranking->keeps_order ? 0 : compare_keys(ranking, a->id, b->id);
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

static double size_of(const struct bs_grouping *grouping, const struct bs_group *group)
{
    const struct bs_grouping_options *options = &grouping->options;
    double size = group->sums.total;
    if (is_difference(grouping))
        size = fabs(size / options->after_divisor - group->before_total / options->before_divisor);
    return isnan(size) ? 0 : size;
}

/* Sorts no more than it must, which matters for the first ten of a million. */
int bs_grouping_largest(struct bs_grouping *grouping, bool keeps_order, uint32_t *ids, size_t count,
                        struct bs_error *error)
{
    if (!count)
        return 0;
    size_t room = MIN(2 * count, (size_t)grouping->groups.count + 1), kept = 0;
    struct ranked_group *best = calloc(room, sizeof(*best)), last = {0};
    if (!best)
        return bs_fail_memory(error);
    struct group_ranking ranking = {.grouping = grouping, .keeps_order = keeps_order, .error = error};
    for (uint32_t id = 1; id <= grouping->groups.count; id++) {
        struct ranked_group group = {size_of(grouping, &BS_GROUPS(grouping)[id]), id};
        if (!last.id || compare(&group, &last, &ranking) < 0)
            best[kept++] = group;
        if (kept == room) {
            qsort_r(best, kept, sizeof(*best), compare, &ranking);
            kept = count;
            last = best[count - 1];
        }
    }
    qsort_r(best, kept, sizeof(*best), compare, &ranking);
    for (size_t i = 0; i < count; i++)
        ids[i] = best[i].id;
    free(best);
    return ranking.failed ? -1 : 0;
}

struct bs_sample_table *bs_grouping_members(const struct bs_grouping *grouping, uint32_t id,
                                            bool gives_callers, struct bs_error *error)
{
    struct bs_sample_table *table = grouping->table, *view = bs_sample_table_open_view(table, error);
    uint32_t member = view && grouping->next_member ? BS_GROUPS(grouping)[id].first_sample : 0;
    for (; member; member = grouping->next_member[member]) {
        struct bs_table_sample sample = BS_TABLE_SAMPLES(table)[member];
        if (gives_callers && !sample.stack)
            continue;
        if (gives_callers)
            sample = (struct bs_table_sample){.stack = BS_TABLE_STACKS(table)[sample.stack].caller,
                                              .sums = sample.sums};
        if (!bs_sample_table_add(view, &sample)) {
            bs_sample_table_release(view);
            bs_fail_memory(error);
            return NULL;
        }
    }
    if (view)
        bs_sample_table_finish(view);
    return view;
}
