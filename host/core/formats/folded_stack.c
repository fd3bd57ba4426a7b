#include "core/formats/folded_stack.h"

#include <string.h>

#include "core/symbols/frame.h"

static const char KERNEL_MARK[] = "_[k]", WAKER_MARK[] = "--", NO_THREAD[] = "[none]";
/* BCC puts it between user and kernel frames when asked to. */
static const char BORDER_MARK[] = "-";

struct folded_text {
    const char *start, *end;
};

struct folded_reader {
    struct bs_sample_table *table;
    struct folded_text rest;
    bool is_backward; /* as a waker's stack is written */
    bool failed;
};

static bool is_word(struct folded_text word, const char *text)
{
    return (size_t)(word.end - word.start) == strlen(text) && memcmp(word.start, text, strlen(text)) == 0;
}

/* Passes over empty words. */
static bool next_word(struct folded_reader *reader, struct folded_text *word)
{
    struct folded_text *rest = &reader->rest;
    while (rest->start < rest->end) {
        *word = *rest;
        size_t size = rest->end - rest->start;
        const char *stop =
            reader->is_backward ? memrchr(rest->start, ';', size) : memchr(rest->start, ';', size);
        if (!stop) {
            rest->start = rest->end;
        } else if (reader->is_backward) {
            word->start = stop + 1;
            rest->end = stop;
        } else {
            word->end = stop;
            rest->start = stop + 1;
        }
        if (word->start < word->end)
            return true;
    }
    return false;
}

static uint32_t checked(struct folded_reader *reader, uint32_t id)
{
    reader->failed |= !id;
    return id;
}

static uint32_t string_of(struct folded_reader *reader, struct folded_text word)
{
    return checked(reader, bs_sample_table_intern_string(reader->table, word.start, word.end - word.start));
}

static uint32_t call(struct folded_reader *reader, uint32_t caller, struct folded_text word,
                     enum bs_frame_kind kind)
{
    size_t mark = strlen(KERNEL_MARK);
    if ((size_t)(word.end - word.start) >= mark && memcmp(word.end - mark, KERNEL_MARK, mark) == 0) {
        word.end -= mark;
        kind = BS_FRAME_KERNEL;
    }
    struct bs_table_frame frame = {.kind = kind, .name = string_of(reader, word)};
    uint32_t id = checked(reader, bs_sample_table_intern(reader->table, BS_FRAMES, &frame));
    return checked(reader, bs_stacks_intern(&reader->table->parts[BS_STACKS], caller, id));
}

/* Returns whether a waker follows. */
static bool read_thread(struct folded_reader *reader, uint32_t *comm, uint32_t *stack)
{
    struct folded_text word;
    if (next_word(reader, &word) && !is_word(word, NO_THREAD)) {
        *comm = string_of(reader, word);
        if (!reader->is_backward)
            *stack = call(reader, 0, word, BS_FRAME_USER);
    }
    for (enum bs_frame_kind kind = BS_FRAME_USER; next_word(reader, &word);) {
        if (!reader->is_backward && is_word(word, WAKER_MARK))
            return true;
        if (is_word(word, BORDER_MARK))
            kind = BS_FRAME_KERNEL;
        else
            *stack = call(reader, *stack, word, kind);
    }
    return false;
}

int bs_folded_add(struct bs_sample_table *table, const char *text, size_t size, double total,
                  struct bs_error *error)
{
    struct folded_reader reader = {.table = table, .rest = {text, text + size}};
    struct bs_table_sample sample = {.sums.total = total};
    struct bs_table_labels labels = {0};
    if (read_thread(&reader, &labels.comm, &sample.stack)) {
        reader.is_backward = true;
        read_thread(&reader, &labels.waker_comm, &sample.waker_stack);
        labels.flags |= BS_HAS_WAKER;
    }
    if (labels.comm)
        labels.flags |= BS_ROOTED;
    sample.labels = checked(&reader, bs_sample_table_intern(table, BS_LABELS, &labels));
    return reader.failed || !bs_sample_table_add(table, &sample) ? bs_fail_memory(error) : 0;
}
