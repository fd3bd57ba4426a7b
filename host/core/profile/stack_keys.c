#include "core/profile/stack_keys.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/profile/brief_stack.h"
#include "core/profile/table_fields.h"

/* A key of several numbers. Where they are names, the innermost is first and a 0 ends them. */
struct key_tuple {
    uint32_t words[BS_BRIEF_FRAMES + 4];
};

enum {
    SHORT_TUPLE_WORDS = 4,            /* are enough for the keys that are not names */
    SHAPE_WORD = BS_BRIEF_FRAMES + 3, /* says where frames are left out between names */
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
    unsigned traits = bs_frame_traits((struct bs_frame_facts){
        .name = bs_sample_table_string(table, frame->name, NULL),
        .path = bs_sample_table_string(table, path, NULL),
        .file = bs_sample_table_string(table, frame->file, NULL),
        .is_kernel = frame->kind == BS_FRAME_KERNEL,
        .has_address = frame->address != 0,
    });
    if (cursor->traits)
        cursor->traits[id] = traits;
    return traits;
}

static bool is_brief(enum bs_stack_key_kind kind)
{
    return kind == BS_BY_BRIEF || kind == BS_BY_WAIT_SITE || kind == BS_BY_WAKER_BRIEF;
}

static struct key_tuple brief_names(struct stack_cursor cursor, enum bs_stack_key_kind kind,
                                    uint32_t *innermost)
{
    struct bs_brief_stack brief = bs_brief_stack(traits_at, &cursor, kind == BS_BY_BRIEF);
    struct key_tuple tuple = {.words[SHAPE_WORD] = brief.has_more};
    *innermost = brief.count ? frame_at(&cursor, brief.positions[0]) : 0;
    for (size_t i = 0; i < brief.count; i++) {
        tuple.words[i] = BS_TABLE_FRAMES(cursor.table)[frame_at(&cursor, brief.positions[i])].name;
        if (i && brief.positions[i] > brief.positions[i - 1] + 1)
            tuple.words[SHAPE_WORD] |= 1U << i;
    }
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
    if (is_brief(kind))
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
    size_t size = is_brief(keys->kind) ? sizeof(tuple) : SHORT_TUPLE_WORDS * sizeof(tuple.words[0]);
    uint32_t id = bs_id_set_intern(&keys->tuples, (struct bs_id_shape){size, size}, &tuple);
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
    case BS_BY_WAIT_SITE:
    case BS_BY_BRIEF:
    case BS_BY_WAKER_BRIEF: {
        struct stack_cursor cursor = cursor_of(table, sample, keys->kind == BS_BY_WAKER_BRIEF);
        cursor.traits = keys->traits;
        uint32_t frame;
        struct key_tuple names = brief_names(cursor, keys->kind, &frame);
        return key_of_tuple(keys, names, frame);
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
    for (size_t i = 1; i < SHAPE_WORD && names.words[i] && result == 0; i++)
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
    if (is_brief(kind)) {
        struct stack_cursor cursor = cursor_of(table, sample, kind == BS_BY_WAKER_BRIEF);
        return put_names(text, table, brief_names(cursor, kind, &frame), error);
    }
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
