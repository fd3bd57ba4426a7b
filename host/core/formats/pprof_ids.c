#include "core/formats/pprof_ids.h"

#include <stdlib.h>
#include <unistr.h>

#include "core/formats/wire.h"
#include "core/profile/table_fields.h"
#include "recording.pb-c.h"

enum {
    MOST_KNOWN_BYTES = 16 << 20
};

struct pprof_function {
    uint32_t name, file;
};

static const struct bs_id_shape FUNCTION = {sizeof(struct pprof_function), sizeof(struct pprof_function)};

void bs_pprof_ids_free(struct bs_pprof_ids *ids)
{
    bs_sample_table_release(ids->known);
    ids->known = NULL;
    bs_id_set_free(&ids->functions);
}

static void forget(struct bs_pprof_ids *ids)
{
    ids->forgotten.strings += ids->written.strings;
    ids->forgotten.mappings += ids->written.mappings;
    ids->forgotten.functions += ids->written.functions;
    ids->forgotten.locations += ids->written.locations;
    ids->written = (struct bs_pprof_counts){0};
    bs_pprof_ids_free(ids);
}

int bs_pprof_ids_begin(struct bs_pprof_ids *ids, const struct bs_sample_table *table, struct bs_error *error)
{
    if (ids->known && bs_sample_table_bytes(ids->known) > MOST_KNOWN_BYTES)
        forget(ids);
    if (!ids->known && !(ids->known = bs_sample_table_open(error)))
        return -1;
    /* A file's first string must be empty. */
    if (!bs_sample_table_intern_string(ids->known, "", 0))
        return bs_fail_memory(error);
    return bs_table_copy_begin(&ids->copy, table, ids->known, error);
}

int bs_pprof_ids_end(struct bs_pprof_ids *ids, struct bs_error *error)
{
    return bs_table_copy_end(&ids->copy, error);
}

static int64_t index_of(const struct bs_pprof_ids *ids, uint32_t known)
{
    return known > 1 ? (int64_t)ids->forgotten.strings + known - 1 : 0;
}

int64_t bs_pprof_bytes_index(struct bs_pprof_ids *ids, const char *bytes, size_t size)
{
    uint32_t known = bs_sample_table_intern_string(ids->known, bytes, size);
    ids->copy.failed |= !known;
    return index_of(ids, known);
}

int64_t bs_pprof_text_index(struct bs_pprof_ids *ids, const char *text)
{
    return bs_pprof_bytes_index(ids, text, strlen(text));
}

int64_t bs_pprof_string_index(struct bs_pprof_ids *ids, uint32_t string)
{
    return index_of(ids, bs_table_copy_item(&ids->copy, BS_STRINGS, string));
}

/* Appends a field but for its bytes, and returns their place. */
static uint8_t *put_field(bs_bytes *output, uint32_t tag, size_t size, struct bs_error *error)
{
    if (bs_bytes_reserve(output, BS_LONGEST_FIELD_HEAD + size, error) < 0)
        return NULL;
    uint8_t *start = (uint8_t *)output->items, *at = start + output->count;
    if (tag)
        at = bs_wire_put_varint(bs_wire_put_varint(at, tag), size);
    output->count = at + size - start;
    return at;
}

int bs_pprof_put_message(bs_bytes *output, uint32_t tag, const ProtobufCMessage *message,
                         struct bs_error *error)
{
    uint8_t *at = put_field(output, tag, protobuf_c_message_get_packed_size(message), error);
    if (at)
        protobuf_c_message_pack(message, at);
    return at ? 0 : -1;
}

/* Returns the size of the result, which is stored unless `to` is NULL. */
static size_t mend_utf8(const uint8_t *text, size_t left, uint8_t *to)
{
    size_t size = 0;
    while (left > 0) {
        ucs4_t character;
        uint8_t encoded[6];
        int used = u8_mbtouc(&character, text, left), length = u8_uctomb(encoded, character, sizeof(encoded));
        if (to)
            memcpy(to + size, encoded, length);
        size += length;
        text += used;
        left -= used;
    }
    return size;
}

/* Most protobuf libraries refuse a whole file for one string that is not UTF-8. */
static int write_string(const struct bs_pprof_ids *ids, uint32_t id, bs_bytes *output, struct bs_error *error)
{
    size_t size;
    const uint8_t *text = (const uint8_t *)bs_sample_table_string(ids->known, id, &size);
    bool is_valid = !u8_check(text, size);
    uint8_t *at = put_field(output, BS_TAG_STRING, is_valid ? size : mend_utf8(text, size, NULL), error);
    if (!at)
        return -1;
    if (is_valid)
        memcpy(at, text, size);
    else
        mend_utf8(text, size, at);
    return 0;
}

/* Sets an optional field, which is left out if it is 0. */
#define SET(message, field, value) ((message).has_##field = ((message).field = (value)) != 0)

static int write_mapping(const struct bs_pprof_ids *ids, uint32_t id, bs_bytes *output,
                         struct bs_error *error)
{
    const struct bs_table_mapping *mapping = &BS_TABLE_MAPPINGS(ids->known)[id];
    Bpfscript__Mapping message = BPFSCRIPT__MAPPING__INIT;
    SET(message, id, ids->forgotten.mappings + id);
    message.start = mapping->start;
    message.limit = mapping->limit;
    message.offset = mapping->offset;
    message.has_start = message.has_limit = message.has_offset =
        mapping->start || mapping->limit || mapping->offset;
    SET(message, path, index_of(ids, mapping->path));
    SET(message, build_id, index_of(ids, mapping->build_id));
    /* Or pprof looks for the binary, and replaces our names. */
    SET(message, has_functions, true);
    return bs_pprof_put_message(output, BS_TAG_MAPPING, &message.base, error);
}

static int write_function(const struct bs_pprof_ids *ids, uint32_t id, bs_bytes *output,
                          struct bs_error *error)
{
    const struct pprof_function *function = (const struct pprof_function *)ids->functions.items + id;
    Bpfscript__Function message = BPFSCRIPT__FUNCTION__INIT;
    SET(message, id, ids->forgotten.functions + id);
    SET(message, name, index_of(ids, function->name));
    SET(message, file, index_of(ids, function->file));
    return bs_pprof_put_message(output, BS_TAG_FUNCTION, &message.base, error);
}

static int write_location(struct bs_pprof_ids *ids, uint32_t id, bs_bytes *output, struct bs_error *error)
{
    const struct bs_table_frame *frame = &BS_TABLE_FRAMES(ids->known)[id];
    uint32_t function =
        bs_id_set_intern(&ids->functions, FUNCTION, &(struct pprof_function){frame->name, frame->file});
    if (!function)
        return bs_fail_memory(error);
    Bpfscript__Line line = BPFSCRIPT__LINE__INIT, *lines = &line;
    SET(line, function_id, ids->forgotten.functions + function);
    SET(line, line, frame->line);
    Bpfscript__Location message = BPFSCRIPT__LOCATION__INIT;
    message.lines = &lines;
    message.n_lines = 1;
    SET(message, id, ids->forgotten.locations + id);
    SET(message, mapping, frame->mapping ? ids->forgotten.mappings + frame->mapping : 0);
    SET(message, address, frame->address);
    SET(message, kind, bs_pprof_text_index(ids, bs_frame_kind_names[frame->kind]));
    SET(message, source, index_of(ids, frame->source));
    SET(message, program, index_of(ids, frame->program));
    SET(message, program_id, frame->program_id);
    return bs_pprof_put_message(output, BS_TAG_LOCATION, &message.base, error);
}

int bs_pprof_write_new_ids(struct bs_pprof_ids *ids, bs_bytes *output, struct bs_error *error)
{
    const struct bs_id_set *parts = ids->known->parts;
    struct bs_pprof_counts *written = &ids->written;
    int result = 0;
    while (result == 0 && written->mappings < parts[BS_MAPPINGS].count)
        result = write_mapping(ids, ++written->mappings, output, error);
    while (result == 0 && written->locations < parts[BS_FRAMES].count)
        result = write_location(ids, ++written->locations, output, error);
    while (result == 0 && written->functions < ids->functions.count)
        result = write_function(ids, ++written->functions, output, error);
    while (result == 0 && written->strings < parts[BS_STRINGS].count)
        result = write_string(ids, ++written->strings, output, error);
    return ids->copy.failed ? bs_fail_memory(error) : result;
}
