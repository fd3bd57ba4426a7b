#include "core/formats/pprof_dictionary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "recording.pb-c.h"

static const struct bs_id_shape ENTRY = {sizeof(uint64_t), sizeof(struct bs_pprof_entry)};

/* From BS_WORD_COMM on. */
static const char *const LABEL_KEYS[] = {
    "comm", "thread",    "thread_name", "thread name", "cgroup",     "state",      "host", "pid",
    "tid",  "thread_id", "thread id",   "cause",       "holder_pid", "holder_tid", "span",
};

void bs_pprof_dictionary_free(struct bs_pprof_dictionary *dictionary)
{
    free(dictionary->strings.items);
    free(dictionary->inlined.items);
    free(dictionary->plain_frames.items);
    bs_id_set_free(&dictionary->mappings);
    bs_id_set_free(&dictionary->functions);
    bs_id_set_free(&dictionary->locations);
    bs_arena_free(&dictionary->arena);
}

static bool intern_all(struct bs_sample_table *table, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!bs_sample_table_intern_string(table, words[i], strlen(words[i])))
            return false;
    return true;
}

int bs_pprof_read_strings(struct bs_pprof_dictionary *dictionary, struct bs_wire fields,
                          struct bs_error *error)
{
    struct bs_sample_table *table = dictionary->table;
    if (!bs_sample_table_intern_string(table, "", 0) ||
        !intern_all(table, bs_frame_kind_names, BS_FRAME_KINDS) ||
        !intern_all(table, bs_label_state_names + 1, BS_LABEL_STATES) ||
        !intern_all(table, LABEL_KEYS, BS_LENGTH(LABEL_KEYS)))
        return bs_fail_memory(error);
    for (struct bs_wire_field field; bs_wire_read_field(&fields, &field);) {
        if (field.tag != BS_TAG_STRING)
            continue;
        uint32_t id = bs_sample_table_intern_string(table, (const char *)field.bytes.at, field.value);
        if (!id || !bs_frame_ids_push(&dictionary->strings, id))
            return bs_fail_memory(error);
    }
    return 0;
}

uint32_t bs_pprof_string(const struct bs_pprof_dictionary *dictionary, int64_t index, struct bs_error *error)
{
    if ((uint64_t)index < dictionary->strings.count)
        return dictionary->strings.items[index];
    bs_fail(error, BS_BAD_DATA, "is damaged (it lacks string %" PRId64 ")", index);
    return 0;
}

static uint64_t length_of(const struct bs_pprof_dictionary *dictionary, uint32_t string)
{
    size_t length;
    bs_sample_table_string(dictionary->table, string, &length);
    return length;
}

uint64_t bs_pprof_frame_bytes(const struct bs_pprof_dictionary *dictionary, uint32_t id)
{
    const struct bs_table_frame *frame = &BS_TABLE_FRAMES(dictionary->table)[id];
    uint64_t bytes = BS_FRAME_OVERHEAD + length_of(dictionary, frame->name) +
                     length_of(dictionary, frame->file) + length_of(dictionary, frame->source) +
                     length_of(dictionary, frame->program);
    if (!frame->mapping)
        return bytes;
    const struct bs_table_mapping *mapping = &BS_TABLE_MAPPINGS(dictionary->table)[frame->mapping];
    return bytes + length_of(dictionary, mapping->path) + length_of(dictionary, mapping->build_id);
}

uint64_t bs_pprof_labels_bytes(const struct bs_pprof_dictionary *dictionary,
                               const struct bs_table_labels *labels)
{
    return length_of(dictionary, labels->comm) + length_of(dictionary, labels->cgroup) +
           length_of(dictionary, labels->host) + length_of(dictionary, labels->waker_comm) +
           length_of(dictionary, labels->cause);
}

int bs_pprof_count_text(struct bs_pprof_dictionary *dictionary, uint64_t bytes, struct bs_error *error)
{
    dictionary->text_bytes += bytes;
    return bs_input_check_text(dictionary->input, dictionary->text_bytes, error);
}

/* An empty string is none. */
static bool find_text(const struct bs_pprof_dictionary *dictionary, int64_t index, uint32_t *id,
                      struct bs_error *error)
{
    uint32_t found = bs_pprof_string(dictionary, index, error);
    *id = found == BS_WORD_EMPTY ? 0 : found;
    return found;
}

const struct bs_pprof_entry *bs_pprof_search(struct bs_id_set *entries, uint64_t id, const char *noun,
                                             struct bs_error *error)
{
    uint32_t found = bs_id_set_find(entries, ENTRY, &id);
    if (found)
        return (const struct bs_pprof_entry *)entries->items + found;
    bs_fail(error, BS_BAD_DATA, "is damaged (it lacks %s %" PRIu64 ")", noun, id);
    return NULL;
}

static int add_entry(struct bs_id_set *entries, bool has_id, struct bs_pprof_entry entry, const char *noun,
                     struct bs_error *error)
{
    /* The set has no index for as long as the ids come in order. */
    bool is_next = !entries->slots && entry.id == entries->count + 1;
    if (!has_id || (!is_next && bs_id_set_find(entries, ENTRY, &entry)))
        return bs_fail(error, BS_BAD_DATA, "is damaged (a %s has no id of its own)", noun);
    return bs_id_set_append(entries, ENTRY, &entry) ? 0 : bs_fail_memory(error);
}

static int read_mapping(struct bs_pprof_dictionary *dictionary, const void *unpacked, struct bs_error *error)
{
    const Bpfscript__Mapping *message = unpacked;
    struct bs_table_mapping mapping = {
        .start = message->start, .limit = message->limit, .offset = message->offset};
    mapping.path = bs_pprof_string(dictionary, message->path, error);
    if (!mapping.path || !find_text(dictionary, message->build_id, &mapping.build_id, error))
        return -1;
    struct bs_pprof_entry entry = {.id = message->id};
    entry.mapping = bs_sample_table_intern(dictionary->table, BS_MAPPINGS, &mapping);
    if (!entry.mapping)
        return bs_fail_memory(error);
    return add_entry(&dictionary->mappings, message->has_id, entry, "mapping", error);
}

static int read_function(struct bs_pprof_dictionary *dictionary, const void *unpacked, struct bs_error *error)
{
    const Bpfscript__Function *message = unpacked;
    struct bs_pprof_entry entry = {.id = message->id};
    if (!find_text(dictionary, message->name, &entry.name, error) ||
        (!entry.name && !find_text(dictionary, message->system_name, &entry.name, error)) ||
        !find_text(dictionary, message->file, &entry.file, error))
        return -1;
    return add_entry(&dictionary->functions, message->has_id, entry, "function", error);
}

/* Names a frame by its file and offset, or else by its address. Returns 0 if memory is out. */
static uint32_t name_unknown(struct bs_sample_table *table, const struct bs_table_frame *frame)
{
    static const uint64_t USER_ADDRESSES = 1ULL << 52;
    const struct bs_table_mapping *mapping =
        frame->mapping ? &BS_TABLE_MAPPINGS(table)[frame->mapping] : NULL;
    const char *slash = mapping ? strrchr(bs_sample_table_string(table, mapping->path, NULL), '/') : NULL;
    char name[512];
    if (!frame->address)
        snprintf(name, sizeof(name), "[unknown]");
    else if (slash && slash[1] && frame->address < USER_ADDRESSES &&
             frame->address + mapping->offset >= mapping->start)
        snprintf(name, sizeof(name), "%.255s+0x%" PRIx64, slash + 1,
                 frame->address + mapping->offset - mapping->start);
    else
        snprintf(name, sizeof(name), "0x%" PRIx64, frame->address);
    return bs_sample_table_intern_string(table, name, strlen(name));
}

static uint32_t if_it_fits(int64_t value)
{
    return value > 0 && value <= UINT32_MAX ? value : 0;
}

/* Completes a frame by one line of its location, which may be NULL. `kind` is a string. Returns 0 on failure.
 */
static uint32_t add_frame(struct bs_pprof_dictionary *dictionary, struct bs_table_frame frame, uint32_t kind,
                          const Bpfscript__Line *line, struct bs_error *error)
{
    struct bs_sample_table *table = dictionary->table;
    if (line && line->function_id) {
        const struct bs_pprof_entry *function =
            bs_pprof_find(&dictionary->functions, line->function_id, "function", error);
        if (!function)
            return 0;
        frame.name = function->name;
        frame.file = function->file;
    }
    frame.line = line ? if_it_fits(line->line) : 0;
    /* Only our recordings have kinds, and there an empty name is meant. */
    if (!frame.name)
        frame.name = kind ? BS_WORD_EMPTY : name_unknown(table, &frame);
    frame.kind = (uint16_t)(kind - BS_WORD_FIRST_KIND);
    if (frame.name && kind - BS_WORD_FIRST_KIND >= BS_FRAME_KINDS) {
        uint32_t path = frame.mapping ? BS_TABLE_MAPPINGS(table)[frame.mapping].path : 0;
        frame.kind = bs_guess_frame_kind(bs_sample_table_string(table, frame.name, NULL), frame.address,
                                         bs_sample_table_string(table, path, NULL));
    }
    uint32_t id = 0;
    /* A name above all earlier ones makes a new frame, which spares a search. */
    if (frame.name > dictionary->greatest_name) {
        dictionary->greatest_name = frame.name;
        id = bs_sample_table_append(table, BS_FRAMES, &frame);
    } else if (frame.name) {
        id = bs_sample_table_intern(table, BS_FRAMES, &frame);
    }
    if (!id) {
        bs_fail_memory(error);
        return 0;
    }
    uint64_t bytes = bs_pprof_frame_bytes(dictionary, id);
    dictionary->longest_frame = MAX(dictionary->longest_frame, bytes);
    return bs_pprof_count_text(dictionary, bytes, error) < 0 ? 0 : id;
}

static int read_location(struct bs_pprof_dictionary *dictionary, const void *unpacked, struct bs_error *error)
{
    const Bpfscript__Location *message = unpacked;
    struct bs_table_frame frame = {.address = message->address,
                                   .program_id = if_it_fits(message->program_id)};
    uint32_t kind;
    if (!find_text(dictionary, message->kind, &kind, error) ||
        !find_text(dictionary, message->source, &frame.source, error) ||
        !find_text(dictionary, message->program, &frame.program, error))
        return -1;
    if (message->mapping) {
        const struct bs_pprof_entry *found =
            bs_pprof_find(&dictionary->mappings, message->mapping, "mapping", error);
        if (!found)
            return -1;
        frame.mapping = found->mapping;
    }
    struct bs_pprof_entry entry = {.id = message->id};
    entry.frame = dictionary->inlined.count;
    entry.frame_count = message->n_lines ? message->n_lines : 1;
    for (size_t i = 0; i < entry.frame_count; i++) {
        frame.is_inlined = i + 1 < entry.frame_count || message->inlined;
        uint32_t id = add_frame(dictionary, frame, kind, message->n_lines ? message->lines[i] : NULL, error);
        if (!id)
            return -1;
        if (entry.frame_count == 1)
            entry.frame = id;
        else if (!bs_frame_ids_push(&dictionary->inlined, id))
            return bs_fail_memory(error);
    }
    if (entry.id == dictionary->plain_frames.count + 1 &&
        !bs_frame_ids_push(&dictionary->plain_frames, entry.frame_count == 1 ? entry.frame : 0))
        return bs_fail_memory(error);
    return add_entry(&dictionary->locations, message->has_id, entry, "location", error);
}

int bs_pprof_read_locations(struct bs_pprof_dictionary *dictionary, struct bs_wire fields,
                            struct bs_error *error)
{
    static const struct {
        uint32_t tag;
        const ProtobufCMessageDescriptor *type;
        int (*read)(struct bs_pprof_dictionary *, const void *, struct bs_error *);
    } STEPS[] = {
        {BS_TAG_MAPPING, &bpfscript__mapping__descriptor, read_mapping},
        {BS_TAG_FUNCTION, &bpfscript__function__descriptor, read_function},
        {BS_TAG_LOCATION, &bpfscript__location__descriptor, read_location},
    };
    for (size_t step = 0; step < BS_LENGTH(STEPS); step++) {
        struct bs_wire rest = fields;
        for (struct bs_wire_field field; bs_wire_read_field(&rest, &field);) {
            if (field.tag != STEPS[step].tag)
                continue;
            bs_arena_clear(&dictionary->arena);
            const void *message = bs_message_unpack(&dictionary->arena, STEPS[step].type, field.bytes, error);
            if (!message || STEPS[step].read(dictionary, message, error) < 0)
                return -1;
        }
    }
    bs_id_set_free(&dictionary->functions);
    bs_sample_table_drop_indexes(dictionary->table);
    return 0;
}
