#include "core/formats/pprof_sample.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    HINT_BITS = 17,
    HINTED_FRAMES = 128, /* the innermost ones */
    MOST_DIGITS = 20,
};

struct bs_stack_hint {
    uint64_t hash;
    uint32_t stack;
};

/* What the fields of a message have said so far. */
struct pprof_fields {
    struct bs_table_labels labels;
    size_t value_count;
    double total, count, exact_total, exact_count, longest, time; /* the last four are NaN unless given */
    struct bs_wire waker;
    bool estimated, unfinished, continued, rooted;
};

static int malformed(struct bs_error *error)
{
    return bs_fail(error, BS_BAD_DATA, "is damaged (a Sample cannot be unpacked)");
}

static int too_long(struct bs_error *error)
{
    return bs_fail(error, BS_LIMIT, "has a stack whose text is longer than the limit of %d MiB",
                   BS_LONGEST_STACK_TEXT >> 20);
}

static int add_location(struct bs_pprof_sample_reader *reader, uint64_t id, struct bs_error *error)
{
    const struct bs_pprof_entry *location =
        bs_pprof_find(&reader->dictionary->locations, id, "location", error);
    if (!location)
        return -1;
    if (location->frame_count == 1)
        return bs_frame_ids_push(&reader->frames, location->frame) ? 0 : bs_fail_memory(error);
    for (size_t i = 0; i < location->frame_count; i++)
        if (!bs_frame_ids_push(&reader->frames, reader->dictionary->inlined.items[location->frame + i]))
            return bs_fail_memory(error);
    return reader->frames.count > BS_LONGEST_STACK_TEXT / BS_FRAME_OVERHEAD ? too_long(error) : 0;
}

static int add_locations(struct bs_pprof_sample_reader *reader, struct bs_wire packed, struct bs_error *error)
{
    const struct bs_pprof_dictionary *dictionary = reader->dictionary;
    const uint32_t *plain_frames = dictionary->plain_frames.items;
    size_t plain_count = dictionary->plain_frames.count;
    bs_frame_ids frames = reader->frames;
    for (uint64_t id; packed.at < packed.end;) {
        if (!bs_wire_read_varint(&packed, &id))
            return malformed(error);
        /* This runs for nearly every frame of a file, so it works on local copies. */
        if (id - 1 < plain_count && plain_frames[id - 1] && frames.count < frames.capacity) {
            frames.items[frames.count++] = plain_frames[id - 1];
            continue;
        }
        reader->frames = frames;
        if (add_location(reader, id, error) < 0)
            return -1;
        frames = reader->frames;
    }
    reader->frames = frames;
    return 0;
}

static void add_value(const struct bs_pprof_columns *columns, struct pprof_fields *fields, uint64_t value)
{
    if (++fields->value_count == columns->total)
        fields->total = (double)(int64_t)value * columns->scale;
    if (fields->value_count == columns->count)
        fields->count = (double)(int64_t)value;
}

static int add_values(const struct bs_pprof_columns *columns, struct pprof_fields *fields,
                      struct bs_wire packed, struct bs_error *error)
{
    for (uint64_t value; packed.at < packed.end; add_value(columns, fields, value))
        if (!bs_wire_read_varint(&packed, &value))
            return malformed(error);
    return 0;
}

static void set_id(const struct bs_sample_table *table, struct bs_table_labels *labels,
                   enum bs_label_id which, uint32_t text, int64_t number)
{
    size_t length;
    const char *digits = bs_sample_table_string(table, text, &length);
    if (length == 0)
        bs_labels_set_id(labels, which, number);
    else if (length <= MOST_DIGITS && strspn(digits, "0123456789") == length)
        bs_labels_set_id(labels, which, strtoll(digits, NULL, 10));
}

static void set_text(struct bs_table_labels *labels, uint32_t key, uint32_t text)
{
    if (key >= BS_WORD_COMM && key <= BS_WORD_LAST_COMM)
        labels->comm = text;
    else if (key == BS_WORD_CGROUP)
        labels->cgroup = text;
    else if (key == BS_WORD_HOST)
        labels->host = text;
    else if (key == BS_WORD_CAUSE)
        labels->cause = text;
    else if (key == BS_WORD_STATE && text - BS_WORD_FIRST_STATE < BS_LABEL_STATES)
        labels->state = text - BS_WORD_FIRST_STATE + 1;
}

static void set_number(struct bs_table_labels *labels, uint32_t key, uint32_t number)
{
    if (key == BS_WORD_HOLDER_PID)
        labels->holder_pid = number;
    else if (key == BS_WORD_HOLDER_TID)
        labels->holder_tid = number;
    else if (key == BS_WORD_SPAN)
        labels->span = number;
}

static int add_label(const struct bs_pprof_dictionary *dictionary, struct bs_table_labels *labels,
                     struct bs_wire message, struct bs_error *error)
{
    uint32_t key = BS_WORD_EMPTY, text = 0;
    int64_t number = 0;
    for (struct bs_wire_field field; message.at < message.end;) {
        if (!bs_wire_read_field(&message, &field))
            return malformed(error);
        uint32_t *string = field.tag == BS_TAG_LABEL_KEY    ? &key
                           : field.tag == BS_TAG_LABEL_TEXT ? &text
                                                            : NULL;
        if (string && !(*string = bs_pprof_string(dictionary, (int64_t)field.value, error)))
            return -1;
        if (field.tag == BS_TAG_LABEL_NUMBER)
            number = (int64_t)field.value;
    }
    if (key >= BS_WORD_PID && key <= BS_WORD_LAST_TID)
        set_id(dictionary->table, labels, key == BS_WORD_PID ? BS_LABEL_PID : BS_LABEL_TID, text, number);
    else if (text)
        set_text(labels, key, text);
    else if (number > 0 && number <= UINT32_MAX)
        set_number(labels, key, number);
    return 0;
}

static int set_figure(double *figure, uint64_t bits, struct bs_error *error)
{
    memcpy(figure, &bits, sizeof(*figure));
    return isfinite(*figure) ? 0 : bs_fail(error, BS_BAD_DATA, "is damaged (a figure is no number)");
}

static int add_field(struct bs_pprof_sample_reader *reader, struct pprof_fields *fields,
                     const struct bs_wire_field *field, struct bs_error *error)
{
    switch (field->tag) {
    case BS_TAG_SAMPLE_LOCATIONS:
        return add_locations(reader, field->bytes, error);
    case BS_TAG_SAMPLE_LOCATION:
        return add_location(reader, field->value, error);
    case BS_TAG_SAMPLE_VALUES:
        return add_values(&reader->columns, fields, field->bytes, error);
    case BS_TAG_SAMPLE_LABEL:
        return add_label(reader->dictionary, &fields->labels, field->bytes, error);
    case BS_TAG_SAMPLE_EXACT_TOTAL:
        return set_figure(&fields->exact_total, field->value, error);
    case BS_TAG_SAMPLE_EXACT_COUNT:
        return set_figure(&fields->exact_count, field->value, error);
    case BS_TAG_SAMPLE_LONGEST:
        return set_figure(&fields->longest, field->value, error);
    case BS_TAG_SAMPLE_TIME:
        return set_figure(&fields->time, field->value, error);
    case BS_TAG_SAMPLE_VALUE:
        add_value(&reader->columns, fields, field->value);
        break;
    case BS_TAG_SAMPLE_WAKER:
        fields->waker = field->bytes;
        break;
    case BS_TAG_SAMPLE_ESTIMATED:
        fields->estimated = field->value;
        break;
    case BS_TAG_SAMPLE_UNFINISHED:
        fields->unfinished = field->value;
        break;
    case BS_TAG_SAMPLE_CONTINUED:
        fields->continued = field->value;
        break;
    case BS_TAG_SAMPLE_ROOTED:
        fields->rooted = field->value;
        break;
    default:
        break;
    }
    return 0;
}

static struct bs_stack_hint *hint_for(const struct bs_pprof_sample_reader *reader, uint64_t hash)
{
    return &reader->hints[hash >> (64 - HINT_BITS)];
}

/*
 * A search for a stack needs the id of its caller, so its cache misses come one after another. Most of a
 * stack was in a recent sample, and that part is found at once by a 64-bit hash of its frames.
 */
static int intern_frames(struct bs_pprof_sample_reader *reader, uint32_t *innermost, struct bs_error *error)
{
    if (!reader->hints && !(reader->hints = calloc(1 << HINT_BITS, sizeof(*reader->hints))))
        return bs_fail_memory(error);
    const uint32_t *frames = reader->frames.items;
    size_t count = reader->frames.count, hinted = MIN(count, (size_t)HINTED_FRAMES), unknown = 0;
    uint64_t hashes[HINTED_FRAMES], hash = 0;
    for (size_t outward = count; outward > 0; outward--) {
        hash = ((hash ^ hash >> 32) + frames[outward - 1]) * 0x9e3779b97f4a7c15ULL;
        hashes[(outward - 1) % HINTED_FRAMES] = hash;
    }
    while (unknown < hinted && hint_for(reader, hashes[unknown])->hash != hashes[unknown])
        unknown++;
    uint32_t stack = unknown < hinted ? hint_for(reader, hashes[unknown])->stack : 0;
    for (size_t outward = stack ? unknown : count; outward > 0; outward--) {
        stack = bs_stacks_intern(&reader->dictionary->table->parts[BS_STACKS], stack, frames[outward - 1]);
        if (!stack)
            return bs_fail_memory(error);
        if (outward <= hinted)
            *hint_for(reader, hashes[outward - 1]) = (struct bs_stack_hint){hashes[outward - 1], stack};
    }
    *innermost = stack;
    return 0;
}

/* A few bytes of a file can repeat a long name, and a stack's key has every copy. */
static bool is_too_long(const struct bs_pprof_sample_reader *reader)
{
    const struct bs_pprof_dictionary *dictionary = reader->dictionary;
    if (reader->frames.count * dictionary->longest_frame <= BS_LONGEST_STACK_TEXT)
        return false;
    uint64_t bytes = 0;
    for (size_t i = 0; i < reader->frames.count; i++)
        bytes += bs_pprof_frame_bytes(dictionary, reader->frames.items[i]);
    return bytes > BS_LONGEST_STACK_TEXT;
}

/* Returns 0 on failure. */
static uint32_t intern_labels(struct bs_pprof_dictionary *dictionary, const struct bs_table_labels *labels,
                              struct bs_error *error)
{
    uint32_t known = dictionary->table->parts[BS_LABELS].count;
    uint32_t id = bs_sample_table_intern(dictionary->table, BS_LABELS, labels);
    if (!id)
        bs_fail_memory(error);
    return id > known && bs_pprof_count_text(dictionary, bs_pprof_labels_bytes(dictionary, labels), error) < 0
               ? 0
               : id;
}

static int read_message(struct bs_pprof_sample_reader *reader, struct bs_wire message,
                        struct pprof_fields *fields, uint32_t *stack, struct bs_error *error)
{
    *fields = (struct pprof_fields){.exact_total = NAN, .exact_count = NAN, .longest = NAN, .time = NAN};
    reader->frames.count = 0;
    for (struct bs_wire_field field; message.at < message.end;) {
        if (!bs_wire_read_field(&message, &field))
            return malformed(error);
        if (add_field(reader, fields, &field, error) < 0)
            return -1;
    }
    reader->frames_read += reader->frames.count;
    if (bs_input_check_limits(reader->dictionary->input, 0, reader->frames_read, error) < 0)
        return -1;
    if (is_too_long(reader))
        return too_long(error);
    return intern_frames(reader, stack, error);
}

static int read_waker(struct bs_pprof_sample_reader *reader, struct pprof_fields *fields, uint32_t *stack,
                      struct bs_error *error)
{
    struct pprof_fields waker;
    if (read_message(reader, fields->waker, &waker, stack, error) < 0)
        return -1;
    fields->labels.flags |= BS_HAS_WAKER;
    fields->labels.waker_comm = waker.labels.comm;
    int64_t id;
    if (bs_labels_get_id(waker.labels, BS_LABEL_PID, &id))
        bs_labels_set_id(&fields->labels, BS_LABEL_WAKER_PID, id);
    if (bs_labels_get_id(waker.labels, BS_LABEL_TID, &id))
        bs_labels_set_id(&fields->labels, BS_LABEL_WAKER_TID, id);
    return 0;
}

int bs_pprof_read_sample(struct bs_pprof_sample_reader *reader, struct bs_wire message,
                         struct bs_table_wait *wait, struct bs_error *error)
{
    struct pprof_fields fields;
    struct bs_table_sample sample = {0};
    if (read_message(reader, message, &fields, &sample.stack, error) < 0 ||
        (fields.waker.at && read_waker(reader, &fields, &sample.waker_stack, error) < 0))
        return -1;
    if (fields.value_count != reader->value_count)
        return bs_fail(error, BS_BAD_DATA, "is damaged (a sample has %zu values for %zu types)",
                       fields.value_count, reader->value_count);
    if (fields.rooted && sample.stack)
        fields.labels.flags |= BS_ROOTED;
    sample.labels = intern_labels(reader->dictionary, &fields.labels, error);
    sample.flags = fields.estimated ? BS_ESTIMATED : 0;
    bool has_exact_total = reader->columns.total == reader->value_count && !isnan(fields.exact_total);
    sample.sums = (struct bs_table_sums){
        .total = has_exact_total ? fields.exact_total : fields.total,
        .count = isnan(fields.exact_count) ? fields.count : fields.exact_count,
        .longest = isnan(fields.longest) ? 0 : fields.longest,
    };
    *wait = (struct bs_table_wait){sample, fields.time, fields.unfinished, fields.continued};
    return sample.labels ? 0 : -1;
}
