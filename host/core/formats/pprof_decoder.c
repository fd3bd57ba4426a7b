#include "core/formats/pprof_decoder.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LONGEST_FIELD = 64 << 20,
    /* A stack needs a string, a function and a location for each frame that is new. */
    OTHER_FIELDS_FOR_A_STACK = 8,
    STRING_OVERHEAD = 16,
    FIRST_HEADER_FIELD = 9,
    LAST_HEADER_FIELD = 14,
};

enum pprof_step {
    FAILED = -1,
    ENDED,
    MALFORMED,
    GOT_FIELD,
};

/* `whole` is the field with its head. Both last until the next call. */
static enum pprof_step next_field(struct bs_input *input, struct bs_wire_field *field, struct bs_wire *whole,
                                  struct bs_error *error)
{
    struct bs_wire bytes;
    if (bs_input_peek(input, BS_LONGEST_FIELD_HEAD, &bytes, error) < 0)
        return FAILED;
    if (bytes.at == bytes.end)
        return ENDED;
    const uint8_t *start = bytes.at;
    if (!bs_wire_read_head(&bytes, field) || bs_wire_length(field) > LONGEST_FIELD)
        return MALFORMED;
    size_t head = bytes.at - start, size = head + bs_wire_length(field);
    if (bs_input_peek(input, size, &bytes, error) < 0)
        return FAILED;
    if ((size_t)(bytes.end - bytes.at) < size)
        return MALFORMED;
    *whole = (struct bs_wire){bytes.at, bytes.at + size};
    field->bytes = (struct bs_wire){bytes.at + head, whole->end};
    bs_input_consume(input, size);
    return GOT_FIELD;
}

static struct bs_wire wire_of(const bs_bytes *bytes)
{
    const uint8_t *start = (const uint8_t *)(bytes->items ? bytes->items : "");
    return (struct bs_wire){start, start + bytes->count};
}

static int keep_field(bs_bytes *kept, struct bs_wire whole, struct bs_error *error)
{
    if (bs_bytes_reserve(kept, whole.end - whole.at, error) < 0)
        return -1;
    memcpy(kept->items + kept->count, whole.at, whole.end - whole.at);
    kept->count += whole.end - whole.at;
    return 0;
}

/* Where a field is kept, if it is. */
static bs_bytes *place_of(struct bs_pprof_decoder *decoder, uint64_t tag)
{
    if (tag == BS_TAG_STRING || tag == BS_TAG_MAPPING || tag == BS_TAG_FUNCTION || tag == BS_TAG_LOCATION)
        return &decoder->dictionary_fields;
    if (tag == BS_TAG_SAMPLE_TYPE || (tag >> 3 >= FIRST_HEADER_FIELD && tag >> 3 <= LAST_HEADER_FIELD))
        return &decoder->header_fields;
    return NULL;
}

/* At least so many, told without decoding them: the last byte of each id is below 0x80. */
static size_t frames_in(struct bs_wire sample)
{
    struct bs_wire_field first;
    if (!bs_wire_read_field(&sample, &first) || first.tag != BS_TAG_SAMPLE_LOCATIONS)
        return 0;
    static const uint64_t ONES = 0x0101010101010101;
    const uint8_t *at = first.bytes.at;
    size_t count = 0;
    for (uint64_t word; (size_t)(first.bytes.end - at) >= sizeof(word); at += sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        /* The product has the sum of eight bytes, each 0 or 1, in its highest. */
        count += (~word >> 7 & ONES) * ONES >> 56;
    }
    for (; at < first.bytes.end; at++)
        count += *at < 0x80;
    return count;
}

static size_t lines_in(struct bs_wire location)
{
    size_t count = 0;
    for (struct bs_wire_field field; bs_wire_read_field(&location, &field);)
        count += field.tag == BS_TAG_LOCATION_LINE;
    return count;
}

/* Keeps all but the samples, which it counts, so that a file past the limits is refused before they cost
 * anything. */
static enum pprof_step scan(struct bs_pprof_decoder *decoder, struct bs_input *input, struct bs_error *error)
{
    decoder->header_fields.count = decoder->dictionary_fields.count = 0;
    uint64_t stacks = 0, frames = 0, others = 0;
    bool has_strings = false;
    struct bs_wire_field field;
    struct bs_wire whole;
    enum pprof_step step;
    while ((step = next_field(input, &field, &whole, error)) == GOT_FIELD) {
        if (field.tag == BS_TAG_STRING && !has_strings && field.value)
            return MALFORMED;
        has_strings |= field.tag == BS_TAG_STRING;
        bs_bytes *kept = place_of(decoder, field.tag);
        if (field.tag == BS_TAG_SAMPLE || field.tag == BS_TAG_WAIT) {
            stacks++;
            frames += frames_in(field.bytes);
        } else if (field.tag == BS_TAG_RECORD) {
            stacks++;
        } else if (kept) {
            others += field.tag == BS_TAG_LOCATION ? MAX(lines_in(field.bytes), 1U) : 1;
            if (keep_field(kept, whole, error) < 0 ||
                bs_input_check_header(input, decoder->header_fields.count, error) < 0)
                return FAILED;
        }
        if (bs_input_check_limits(input, MAX(stacks, others / OTHER_FIELDS_FOR_A_STACK), frames, error) < 0)
            return FAILED;
    }
    return step == ENDED && !has_strings ? MALFORMED : step;
}

/* Of a use of a string. Whoever reads the header reports those that the file lacks. */
static uint64_t bytes_of(const struct bs_pprof_dictionary *dictionary, int64_t index)
{
    size_t length = 0;
    if ((uint64_t)index < dictionary->strings.count)
        bs_sample_table_string(dictionary->table, dictionary->strings.items[index], &length);
    return length + STRING_OVERHEAD;
}

static uint64_t text_of_header(const struct bs_pprof_decoder *decoder)
{
    const Bpfscript__Profile *header = decoder->header;
    uint64_t bytes = 0;
    for (size_t i = 0; i < header->n_comments; i++)
        bytes += bytes_of(&decoder->dictionary, header->comments[i]);
    for (size_t i = 0; i < header->n_sample_types; i++)
        bytes += bytes_of(&decoder->dictionary, header->sample_types[i]->name) +
                 bytes_of(&decoder->dictionary, header->sample_types[i]->unit);
    return bytes;
}

int bs_pprof_decode_header(struct bs_pprof_decoder *decoder, struct bs_input *input, struct bs_error *error)
{
    bs_fail(error, BS_BAD_DATA, "is not a recording, or is damaged");
    enum pprof_step step = scan(decoder, input, error);
    if (step != ENDED && error->kind == BS_BAD_DATA && bs_input_drop_last_member(input)) {
        decoder->is_torn = true;
        decoder->tear = *error;
        if (bs_input_rewind(input, false, error) < 0)
            return -1;
        if (scan(decoder, input, error) == ENDED)
            step = ENDED;
        else
            bs_input_restore_last_member(input);
    }
    if (step != ENDED)
        return step == FAILED ? -1 : 0;
    decoder->header = bs_message_unpack(&decoder->arena, &bpfscript__profile__descriptor,
                                        wire_of(&decoder->header_fields), error);
    if (!decoder->header || !(decoder->dictionary.table = bs_sample_table_open(error)) ||
        bs_pprof_read_strings(&decoder->dictionary, wire_of(&decoder->dictionary_fields), error) < 0 ||
        bs_input_check_header(input, text_of_header(decoder), error) < 0)
        return -1;
    return 1;
}

static int add_sample(struct bs_pprof_decoder *decoder, struct bs_pprof_sample_reader *reader,
                      const struct bs_wire_field *field, struct bs_error *error)
{
    struct bs_sample_table *table = decoder->dictionary.table;
    uint32_t known_stacks = table->parts[BS_STACKS].count;
    struct bs_table_wait read;
    if (bs_pprof_read_sample(reader, field->bytes, &read, error) < 0)
        return -1;
    if (field->tag == BS_TAG_SAMPLE) {
        /* A sample with a new stack is new, which spares a search. */
        uint32_t id = read.sample.stack > known_stacks
                          ? bs_sample_table_append(table, BS_SAMPLES, &read.sample)
                          : bs_sample_table_add(table, &read.sample);
        return id ? 0 : bs_fail_memory(error);
    }
    if (isnan(read.time))
        return bs_fail(error, BS_BAD_DATA, "is damaged (a long wait has no time)");
    struct bs_table_labels labels = bs_labels_of(table, read.sample.labels);
    if (bs_pprof_count_text(&decoder->dictionary, bs_pprof_labels_bytes(&decoder->dictionary, &labels),
                            error) < 0)
        return -1;
    struct bs_table_wait *wait = BS_PUSH(&decoder->waits, error);
    if (wait)
        *wait = read;
    return wait ? 0 : -1;
}

static int read_samples(struct bs_pprof_decoder *decoder, struct bs_input *input,
                        struct bs_pprof_sample_reader *reader, struct bs_error *error)
{
    struct bs_wire_field field;
    struct bs_wire whole;
    enum pprof_step step;
    while ((step = next_field(input, &field, &whole, error)) == GOT_FIELD) {
        if ((field.tag == BS_TAG_SAMPLE || field.tag == BS_TAG_WAIT) &&
            add_sample(decoder, reader, &field, error) < 0)
            return -1;
        if (field.tag == BS_TAG_RECORD && keep_field(&decoder->record_fields, whole, error) < 0)
            return -1;
    }
    if (step == MALFORMED)
        return bs_fail(error, BS_BAD_DATA, "changed while it was read");
    return step == ENDED ? 0 : -1;
}

int bs_pprof_decode_samples(struct bs_pprof_decoder *decoder, struct bs_input *input,
                            struct bs_pprof_columns columns, struct bs_error *error)
{
    decoder->dictionary.input = input;
    if (bs_pprof_read_locations(&decoder->dictionary, wire_of(&decoder->dictionary_fields), error) < 0 ||
        bs_input_rewind(input, true, error) < 0)
        return -1;
    free(decoder->dictionary_fields.items);
    decoder->dictionary_fields = (bs_bytes){0};
    struct bs_pprof_sample_reader reader = {
        .dictionary = &decoder->dictionary,
        .columns = columns,
        .value_count = decoder->header->n_sample_types,
    };
    int result = read_samples(decoder, input, &reader, error);
    free(reader.frames.items);
    free(reader.hints);
    bs_sample_table_finish(decoder->dictionary.table);
    return result;
}

int bs_pprof_next_record(struct bs_pprof_decoder *decoder, const Bpfscript__Record **record,
                         struct bs_error *error)
{
    struct bs_wire all = wire_of(&decoder->record_fields), rest = {all.at + decoder->records_given, all.end};
    struct bs_wire_field field;
    *record = NULL;
    if (!bs_wire_read_field(&rest, &field))
        return 0;
    decoder->records_given = rest.at - all.at;
    bs_arena_clear(&decoder->record_arena);
    *record = bs_message_unpack(&decoder->record_arena, &bpfscript__record__descriptor, field.bytes, error);
    return *record ? 0 : -1;
}

void bs_pprof_decoder_free(struct bs_pprof_decoder *decoder)
{
    bs_sample_table_release(decoder->dictionary.table);
    bs_pprof_dictionary_free(&decoder->dictionary);
    bs_arena_free(&decoder->arena);
    bs_arena_free(&decoder->record_arena);
    free(decoder->record_fields.items);
    free(decoder->header_fields.items);
    free(decoder->dictionary_fields.items);
    free(decoder->waits.items);
}
