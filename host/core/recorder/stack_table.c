#include "core/recorder/stack_table.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/hash_table.h"

/* This part of the ceiling is reserved for "[lost]" rows, so that lost time keeps its thread. */
enum {
    RESERVE_DIVISOR = 8
};

struct bs_stack_table {
    size_t ceiling;
    bool overflowed;
    struct bs_hash_table strings, frames, stacks, rows;
    struct bs_row *first, *last;
    const struct bs_stack *lost;
    struct bs_row last_resort[BS_ROW_STATES];
};

static size_t room_below(const struct bs_stack_table *table, size_t limit)
{
    size_t used = table->strings.bytes + table->frames.bytes + table->stacks.bytes + table->rows.bytes;
    return used < limit ? limit - used : 0;
}

static void *intern(struct bs_stack_table *table, struct bs_hash_table *set, const void *key, size_t size,
                    size_t extra)
{
    size_t room = room_below(table, table->ceiling - table->ceiling / RESERVE_DIVISOR);
    void *copy = bs_hash_table_add(set, key, size, extra, room);
    table->overflowed |= !copy;
    return copy;
}

struct bs_stack_table *bs_stack_table_open(size_t ceiling, struct bs_error *error)
{
    struct bs_stack_table *table = calloc(1, sizeof(*table));
    if (table) {
        struct bs_stack_draft draft = {0};
        table->ceiling = SIZE_MAX;
        bs_stack_table_extend(table, &draft, &(struct bs_frame){.kind = BS_FRAME_MARK, .name = "[lost]"}, 1);
        table->lost = bs_stack_table_intern_stack(table, &draft);
        table->ceiling = ceiling;
        if (table->lost)
            return table;
    }
    bs_stack_table_close(table);
    bs_fail_memory(error);
    return NULL;
}

void bs_stack_table_close(struct bs_stack_table *table)
{
    if (!table)
        return;
    bs_hash_table_free(&table->strings);
    bs_hash_table_free(&table->frames);
    bs_hash_table_free(&table->stacks);
    bs_hash_table_free(&table->rows);
    free(table);
}

const char *bs_stack_table_intern_string(struct bs_stack_table *table, const char *string)
{
    return string ? intern(table, &table->strings, string, strlen(string) + 1, 0) : NULL;
}

static bool copy_string(struct bs_stack_table *table, const char **copy, const char *string)
{
    *copy = bs_stack_table_intern_string(table, string);
    return *copy || !string;
}

static const struct bs_frame *intern_frame(struct bs_stack_table *table, const struct bs_frame *frame)
{
    /* Field by field, because the padding is compared too. */
    struct bs_frame key;
    memset(&key, 0, sizeof(key));
    key.kind = frame->kind;
    key.address = frame->address;
    key.line = frame->line;
    key.start = frame->start;
    key.limit = frame->limit;
    key.offset = frame->offset;
    key.program_id = frame->program_id;
    bool copied = copy_string(table, &key.name, frame->name) && copy_string(table, &key.file, frame->file) &&
                  copy_string(table, &key.text, frame->text) &&
                  copy_string(table, &key.object, frame->object) &&
                  copy_string(table, &key.build_id, frame->build_id);
    return copied ? intern(table, &table->frames, &key, sizeof(key), 0) : NULL;
}

void bs_stack_table_extend(struct bs_stack_table *table, struct bs_stack_draft *draft,
                           const struct bs_frame *frames, size_t count)
{
    for (size_t i = 0; i < count && draft->depth < BS_MAX_DEPTH && !draft->lost; i++) {
        const struct bs_frame *frame = intern_frame(table, &frames[i]);
        draft->frames[draft->depth++] = frame;
        draft->lost = !frame;
    }
}

const struct bs_stack *bs_stack_table_intern_stack(struct bs_stack_table *table,
                                                   const struct bs_stack_draft *draft)
{
    _Static_assert(offsetof(struct bs_stack_draft, frames) - offsetof(struct bs_stack_draft, depth) ==
                       offsetof(struct bs_stack, frames),
                   "a draft ends in a stack");
    const char *key = (const char *)draft + offsetof(struct bs_stack_draft, depth);
    size_t size = sizeof(struct bs_stack) + draft->depth * sizeof(draft->frames[0]);
    const struct bs_stack *stack = draft->lost ? NULL : intern(table, &table->stacks, key, size, 0);
    return stack ? stack : table->lost;
}

const struct bs_stack *bs_stack_table_lost_stack(const struct bs_stack_table *table)
{
    return table->lost;
}

static struct bs_row *find_row(struct bs_stack_table *table, const struct bs_row_key *key)
{
    size_t extra = sizeof(struct bs_row) - sizeof(*key);
    struct bs_row *row = intern(table, &table->rows, key, sizeof(*key), extra);
    if (row)
        return row;

    struct bs_row_key lost = {
        .stack = table->lost,
        .comm = key->comm,
        .cgroup = key->cgroup,
        .pid = key->pid,
        .tid = key->tid,
        .state = key->state,
    };
    row = bs_hash_table_add(&table->rows, &lost, sizeof(lost), extra, room_below(table, table->ceiling));
    if (row)
        return row;

    row = &table->last_resort[key->state % BS_ROW_STATES];
    row->key = (struct bs_row_key){.stack = table->lost, .state = key->state};
    return row;
}

static void add_sums(struct bs_sums *sums, const struct bs_sums *more)
{
    sums->total += more->total;
    sums->count += more->count;
    sums->estimated |= more->estimated;
    if (more->longest > sums->longest)
        sums->longest = more->longest;
}

void bs_stack_table_add(struct bs_stack_table *table, const struct bs_row_key *key,
                        const struct bs_sums *sums)
{
    struct bs_row *row = find_row(table, key);
    if (!row->next && row != table->last) {
        *(table->last ? &table->last->next : &table->first) = row;
        table->last = row;
    }
    add_sums(&row->all, sums);
    add_sums(&row->interval, sums);
}

const struct bs_row *bs_stack_table_rows(const struct bs_stack_table *table)
{
    return table->first;
}

void bs_stack_table_begin_interval(struct bs_stack_table *table)
{
    for (struct bs_row *row = table->first; row; row = row->next)
        row->interval = (struct bs_sums){0};
}

bool bs_stack_table_overflowed(const struct bs_stack_table *table)
{
    return table->overflowed;
}
