#include "core/profile/stack_keys.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/profile/brief_stack.h"
#include "core/profile/table_fields.h"

enum {
    SITE_FRAMES = 3
};

/* A key of several numbers. Where they are names, the innermost is first and a 0 ends them. */
struct key_tuple {
    uint32_t words[BS_BRIEF_FRAMES + 1];
    uint32_t shape;
};

static const struct bs_table_frame *frame_of(const struct bs_sample_table *table, uint32_t stack)
{
    return &BS_TABLE_FRAMES(table)[BS_TABLE_STACKS(table)[stack].frame];
}

/* A place in a stack, which leaves out the sample's root. */
struct stack_cursor {
    const struct bs_sample_table *table;
    uint16_t *traits; /* by frame, where they are known; or NULL */
    uint32_t innermost, stack;
    size_t position;
    bool is_rooted;
};

static struct stack_cursor cursor_of(const struct bs_sample_table *table,
                                     const struct bs_table_sample *sample, bool is_waker)
{
    uint32_t stack = is_waker ? sample->waker_stack : sample->stack;
    bool is_rooted = !is_waker && bs_labels_of(table, sample->labels).flags & BS_ROOTED;
    return (struct stack_cursor){.table = table, .innermost = stack, .stack = stack, .is_rooted = is_rooted};
}

/* 0 past the outermost. It is quick if the position is not below the one before. */
static uint32_t frame_at(struct stack_cursor *cursor, size_t position)
{
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(cursor->table);
    if (position < cursor->position) {
        cursor->stack = cursor->innermost;
        cursor->position = 0;
    }
    for (; cursor->stack && cursor->position < position; cursor->position++)
        cursor->stack = stacks[cursor->stack].caller;
    if (!cursor->stack || (cursor->is_rooted && !stacks[cursor->stack].caller))
        return 0;
    return stacks[cursor->stack].frame;
}

static unsigned traits_at(void *context, size_t position)
{
    struct stack_cursor *cursor = context;
    const struct bs_sample_table *table = cursor->table;
    uint32_t id = frame_at(cursor, position);
    if (!id || (cursor->traits && cursor->traits[id]))
        return id ? cursor->traits[id] : 0;
    const struct bs_table_frame *frame = &BS_TABLE_FRAMES(table)[id];
    uint32_t path = frame->mapping ? BS_TABLE_MAPPINGS(table)[frame->mapping].path : 0;
    unsigned traits = bs_frame_traits(frame->kind == BS_FRAME_KERNEL, frame->address != 0,
                                      bs_sample_table_string(table, frame->name, NULL),
                                      bs_sample_table_string(table, path, NULL));
    if (cursor->traits)
        cursor->traits[id] = traits;
    return traits;
}

static uint32_t name_at(struct stack_cursor *cursor, size_t position)
{
    uint32_t frame = frame_at(cursor, position);
    return frame ? BS_TABLE_FRAMES(cursor->table)[frame].name : 0;
}

static struct key_tuple brief_names(struct stack_cursor cursor)
{
    struct bs_brief_stack brief = bs_brief_stack(traits_at, &cursor, BS_BRIEF_FRAMES);
    bool shows_leaf = brief.leaf < brief.own, skips = brief.leaf + 1 < brief.own;
    struct key_tuple tuple = {.shape = skips << 1 | brief.has_more};
    if (shows_leaf)
        tuple.words[0] = name_at(&cursor, brief.leaf);
    for (size_t i = 0; i < brief.count; i++)
        tuple.words[shows_leaf + i] = name_at(&cursor, brief.own + i);
    return tuple;
}

static struct key_tuple site_names(struct stack_cursor cursor, uint32_t *innermost)
{
    size_t own = 0;
    uint32_t frame;
    while ((frame = frame_at(&cursor, own)) && BS_TABLE_FRAMES(cursor.table)[frame].kind == BS_FRAME_KERNEL)
        own++;
    own = frame ? own : 0;
    *innermost = frame_at(&cursor, own);
    struct key_tuple tuple = {0};
    for (size_t i = 0; i < SITE_FRAMES; i++)
        tuple.words[i] = name_at(&cursor, own + i);
    return tuple;
}

static uint32_t extend_path(void *context, uint32_t path, uint32_t stack)
{
    struct bs_stack_keys *keys = context;
    const struct bs_table_frame *frame = frame_of(keys->fold.table, stack);
    bool is_marked =
        keys->kind == BS_BY_FOLDED && (frame->kind == BS_FRAME_KERNEL || frame->kind == BS_FRAME_BPF);
    path = bs_stacks_intern(&keys->paths, path, frame->name << 1 | is_marked);
    keys->fold.failed |= !path;
    return path;
}

static bool has_line(const struct bs_table_frame *frame)
{
    return frame->file && frame->line;
}

static bool is_interpreted(const struct bs_table_frame *frame)
{
    return has_line(frame) && frame->mapping && !frame->address;
}

void bs_stack_keys_begin(struct bs_stack_keys *keys, const struct bs_sample_table *table,
                         enum bs_stack_key_kind kind)
{
    *keys =
        (struct bs_stack_keys){.kind = kind, .fold = {.table = table, .step = extend_path, .context = keys}};
    uint32_t frames = table->parts[BS_FRAMES].count;
    if (kind == BS_BY_BRIEF || kind == BS_BY_WAKER_BRIEF)
        keys->traits = calloc(frames + 1, sizeof(*keys->traits));
    /* A tree of callers makes a grouping by leaf for each of its rows. */
    for (uint32_t id = 1; id <= frames && kind != BS_BY_LEAF; id++) {
        const struct bs_table_frame *frame = &BS_TABLE_FRAMES(table)[id];
        keys->has_bpf |= frame->kind == BS_FRAME_BPF;
        keys->has_lines |= frame->kind != BS_FRAME_BPF && has_line(frame);
        keys->has_interpreted |= is_interpreted(frame);
    }
}

int bs_stack_keys_end(struct bs_stack_keys *keys, struct bs_error *error)
{
    bs_id_set_free(&keys->paths);
    bs_id_set_free(&keys->tuples);
    free(keys->traits);
    return bs_stack_fold_end(&keys->fold, error);
}

static struct bs_stack_key key_of_tuple(struct bs_stack_keys *keys, struct key_tuple tuple, uint32_t frame)
{
    uint32_t id = bs_id_set_intern(&keys->tuples, (struct bs_id_shape){sizeof(tuple), sizeof(tuple)}, &tuple);
    keys->fold.failed |= !id;
    return (struct bs_stack_key){.id = id, .frame = frame};
}

static bool is_by_line(enum bs_stack_key_kind kind)
{
    return kind == BS_BY_LINE || kind == BS_BY_BPF_LINE || kind == BS_BY_USER_LINE;
}

static struct bs_stack_key key_of_frame(struct bs_stack_keys *keys, uint32_t id)
{
    const struct bs_table_frame *frame = id ? &BS_TABLE_FRAMES(keys->fold.table)[id] : NULL;
    bool is_line = is_by_line(keys->kind);
    if (!frame || (is_line && !has_line(frame)))
        return (struct bs_stack_key){.is_skipped =
                                         keys->kind == BS_BY_HELPER || (is_line && keys->kind != BS_BY_LINE)};
    if (is_line) {
        uint32_t program = keys->kind == BS_BY_BPF_LINE ? frame->program : 0;
        return key_of_tuple(keys, (struct key_tuple){.words = {frame->file, frame->line, program}}, id);
    }
    return (struct bs_stack_key){
        .id = keys->kind == BS_BY_PROG && frame->program ? frame->program : frame->name, .frame = id};
}

/*
 * Time in the kernel, or in a library without lines, belongs to the line that called it. So does time in an
 * interpreter, whose program's frames have its mapping and no address.
 */
static uint32_t charged_line(const struct bs_stack_keys *keys, uint32_t stack)
{
    const struct bs_sample_table *table = keys->fold.table;
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(table);
    if (!keys->has_lines)
        return 0;
    while (stack && !has_line(frame_of(table, stack)))
        stack = stacks[stack].caller;
    for (uint32_t outer = keys->has_interpreted ? stack : 0; outer; outer = stacks[outer].caller)
        if (is_interpreted(frame_of(table, outer)))
            return frame_of(table, outer)->mapping == frame_of(table, stack)->mapping ? outer : stack;
    return stack;
}

/* Time in a helper belongs to the BPF code that called it. */
static uint32_t charged_frame(const struct bs_stack_keys *keys, uint32_t stack)
{
    const struct bs_sample_table *table = keys->fold.table;
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(table);
    uint32_t bpf = keys->has_bpf && keys->kind != BS_BY_FRAME ? stack : 0, called = 0;
    for (; bpf && frame_of(table, bpf)->kind != BS_FRAME_BPF; bpf = stacks[bpf].caller)
        called = bpf;
    if (keys->kind == BS_BY_HELPER)
        return bpf && called && frame_of(table, called)->kind == BS_FRAME_KERNEL ? stacks[called].frame : 0;
    if (bpf)
        return keys->kind == BS_BY_USER_LINE ? 0 : stacks[bpf].frame;
    if (keys->kind == BS_BY_LINE || keys->kind == BS_BY_USER_LINE)
        stack = charged_line(keys, stack);
    return stack && keys->kind != BS_BY_PROG && keys->kind != BS_BY_BPF_LINE ? stacks[stack].frame : 0;
}

struct bs_stack_key bs_stack_key_of(struct bs_stack_keys *keys, const struct bs_table_sample *sample)
{
    const struct bs_sample_table *table = keys->fold.table;
    switch (keys->kind) {
    case BS_BY_NOTHING:
        return (struct bs_stack_key){0};
    case BS_BY_STACK:
        return (struct bs_stack_key){.id = bs_stack_fold(&keys->fold, 0, sample->stack)};
    case BS_BY_FOLDED: {
        struct key_tuple paths = {.words = {bs_stack_fold(&keys->fold, 0, sample->stack)}};
        paths.words[1] = bs_stack_fold(&keys->fold, 0, sample->waker_stack);
        return key_of_tuple(keys, paths, 0);
    }
    case BS_BY_WAIT_SITE: {
        uint32_t frame;
        struct key_tuple names = site_names(cursor_of(table, sample, false), &frame);
        return key_of_tuple(keys, names, frame);
    }
    case BS_BY_BRIEF:
    case BS_BY_WAKER_BRIEF: {
        struct stack_cursor cursor = cursor_of(table, sample, keys->kind == BS_BY_WAKER_BRIEF);
        cursor.traits = keys->traits;
        return key_of_tuple(keys, brief_names(cursor), 0);
    }
    default:
        return key_of_frame(keys, charged_frame(keys, sample->stack));
    }
}

static int put(bs_bytes *text, const char *bytes, size_t size, struct bs_error *error)
{
    if (bs_bytes_reserve(text, size + 1, error) < 0)
        return -1;
    memcpy(text->items + text->count, bytes, size);
    text->count += size;
    return 0;
}

static int put_string(bs_bytes *text, const struct bs_sample_table *table, uint32_t id,
                      struct bs_error *error)
{
    static const char NONE[] = "[none]";
    size_t length;
    const char *string = bs_sample_table_string(table, id, &length);
    return id ? put(text, string, length, error) : put(text, NONE, strlen(NONE), error);
}

static int put_names(bs_bytes *text, const struct bs_sample_table *table, struct key_tuple names,
                     struct bs_error *error)
{
    static const char ARROW[] = " ← ";
    int result = put_string(text, table, names.words[0], error);
    for (size_t i = 1; i < BS_LENGTH(names.words) && names.words[i] && result == 0; i++)
        result =
            put(text, ARROW, strlen(ARROW), error) < 0 ? -1 : put_string(text, table, names.words[i], error);
    return result;
}

/* It is filled from its end, since a stack is known from its leaf. */
static int put_stack(bs_bytes *text, const struct bs_sample_table *table, uint32_t stack,
                     struct bs_error *error)
{
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(table);
    size_t size = 0, length;
    for (uint32_t outer = stack; outer; outer = stacks[outer].caller) {
        bs_sample_table_string(table, frame_of(table, outer)->name, &length);
        size += length + 1;
    }
    if (bs_bytes_reserve(text, size, error) < 0)
        return -1;
    text->count = size - 1;
    for (; stack; stack = stacks[stack].caller) {
        const char *name = bs_sample_table_string(table, frame_of(table, stack)->name, &length);
        size -= length + 1;
        *(char *)mempcpy(text->items + size, name, length) = ';';
    }
    return 0;
}

int bs_stack_key_text(const struct bs_sample_table *table, enum bs_stack_key_kind kind,
                      const struct bs_table_sample *sample, uint32_t frame, bs_bytes *text,
                      struct bs_error *error)
{
    text->count = 0;
    if (kind == BS_BY_STACK && sample->stack)
        return put_stack(text, table, sample->stack, error);
    if (kind == BS_BY_WAIT_SITE)
        return put_names(text, table, site_names(cursor_of(table, sample, false), &frame), error);
    if (kind == BS_BY_BRIEF || kind == BS_BY_WAKER_BRIEF)
        return put_names(text, table, brief_names(cursor_of(table, sample, kind == BS_BY_WAKER_BRIEF)),
                         error);
    if (!frame)
        return put_string(text, table, 0, error);
    const struct bs_table_frame *giver = &BS_TABLE_FRAMES(table)[frame];
    if (!is_by_line(kind))
        return put_string(text, table, kind == BS_BY_PROG && giver->program ? giver->program : giver->name,
                          error);
    char line[sizeof(":4294967295")];
    int length = snprintf(line, sizeof(line), ":%u", giver->line);
    return put_string(text, table, giver->file, error) < 0 ? -1 : put(text, line, length, error);
}
