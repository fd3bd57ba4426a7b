#include "core/formats/pprof_ids.h"

#include <stdlib.h>
#include <unistr.h>

#include "core/formats/wire.h"
#include "core/profile/table_fields.h"
#include "recording.pb-c.h"

enum {
    MOST_KNOWN_BYTES = 16 << 20,
    MOST_LINES = 64, /* of one location */
};

struct pprof_function {
    uint32_t name, file;
};

static const struct bs_id_shape FUNCTION = {sizeof(struct pprof_function), sizeof(struct pprof_function)};
static const struct bs_id_shape LOCATION = {sizeof(uint64_t), sizeof(uint64_t)};

void bs_pprof_ids_free(struct bs_pprof_ids *ids)
{
    bs_sample_table_release(ids->known);
    ids->known = NULL;
    bs_id_set_free(&ids->functions);
    bs_id_set_free(&ids->chains);
    bs_id_set_free(&ids->locations);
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
    if (bs_table_copy_begin(&ids->copy, table, ids->known, error) < 0)
        return -1;
    ids->plain_locations = calloc(table->parts[BS_FRAMES].count + 1, sizeof(*ids->plain_locations));
    ids->copy.failed |= !ids->plain_locations;
    return ids->copy.failed ? bs_pprof_ids_end(ids, error) : 0;
}

int bs_pprof_ids_end(struct bs_pprof_ids *ids, struct bs_error *error)
{
    free(ids->plain_locations);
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

/* The lines of a location differ only in their functions, files and numbers. */
static bool is_inlined_into(const struct bs_table_frame *inner, const struct bs_table_frame *outer)
{
    return inner->is_inlined && inner->address == outer->address && inner->mapping == outer->mapping &&
           inner->kind == outer->kind && inner->source == outer->source && inner->program == outer->program &&
           inner->program_id == outer->program_id;
}

uint64_t bs_pprof_find_location(struct bs_pprof_ids *ids, const uint32_t *frames, size_t count, size_t *taken)
{
    const struct bs_table_frame *all = BS_TABLE_FRAMES(ids->copy.from);
    size_t length = 1;
    while (length < count && length < MOST_LINES &&
           is_inlined_into(&all[frames[length - 1]], &all[frames[length]]))
        length++;
    *taken = length;
    uint64_t chain = 0;
    while (length-- > 0 && !ids->copy.failed) {
        uint32_t known = bs_table_copy_item(&ids->copy, BS_FRAMES, frames[length]);
        chain = known ? bs_stacks_intern(&ids->chains, (uint32_t)chain, known) : 0;
        ids->copy.failed |= !chain;
    }
    uint32_t location = ids->copy.failed ? 0 : bs_id_set_intern(&ids->locations, LOCATION, &chain);
    ids->copy.failed |= !location;
    if (!all[*frames].is_inlined)
        ids->plain_locations[*frames] = location;
    return ids->forgotten.locations + location;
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
    const struct bs_table_stack *chains = ids->chains.items;
    const struct bs_table_frame *frame;
    Bpfscript__Line lines[MOST_LINES], *pointers[MOST_LINES];
    Bpfscript__Location message = BPFSCRIPT__LOCATION__INIT;
    message.lines = pointers;
    uint64_t chain = ((const uint64_t *)ids->locations.items)[id];
    do {
        frame = &BS_TABLE_FRAMES(ids->known)[chains[chain].frame];
        uint32_t function =
            bs_id_set_intern(&ids->functions, FUNCTION, &(struct pprof_function){frame->name, frame->file});
        if (!function)
            return bs_fail_memory(error);
        Bpfscript__Line *line = pointers[message.n_lines] = &lines[message.n_lines];
        message.n_lines++;
        *line = (Bpfscript__Line)BPFSCRIPT__LINE__INIT;
        SET(*line, function_id, ids->forgotten.functions + function);
        SET(*line, line, frame->line);
    } while ((chain = chains[chain].caller));
    SET(message, inlined, frame->is_inlined);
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
    while (result == 0 && written->locations < ids->locations.count)
        result = write_location(ids, ++written->locations, output, error);
    while (result == 0 && written->functions < ids->functions.count)
        result = write_function(ids, ++written->functions, output, error);
    while (result == 0 && written->strings < parts[BS_STRINGS].count)
        result = write_string(ids, ++written->strings, output, error);
    return ids->copy.failed ? bs_fail_memory(error) : result;
}
