#include "core/unwind/hotspot/jvm_code.h"

#include <string.h>

#include "core/base/hash_table.h"
#include "core/unwind/hotspot/jvm_instructions.h"

enum {
    FREE_SEGMENT = 0xff,
    MAX_SEGMENT_HOPS = 1 << 16,
    MAX_SEGMENT_BITS = 16,
    MAX_FRAME_WORDS = 1 << 17,
    MAX_SKIPPED_RECORDS = 8,
    WORD = sizeof(uint64_t),
};

/* One piece of generated code, which HotSpot calls a blob. */
struct code_blob {
    struct bs_jvm_reader *reader;
    uint64_t start, code;
};

/* Each byte of a heap's map says how many segments to go back, towards the start of the block. */
static uint64_t blob_in_heap(struct bs_jvm_reader *reader, uint64_t heap, uint64_t address)
{
    const struct bs_jvm_fields *at = &reader->layout.at;
    struct bs_jvm_memory *memory = &reader->memory;
    uint64_t low = bs_jvm_word(memory, heap + at->heap_memory + at->space_low);
    uint64_t map = bs_jvm_word(memory, heap + at->heap_segment_map + at->space_low);
    uint32_t bits = (uint32_t)bs_jvm_int(memory, heap + at->heap_segment_bits);
    if (address < low || address >= bs_jvm_word(memory, heap + at->heap_memory + at->space_high) ||
        bits > MAX_SEGMENT_BITS)
        return 0;
    uint64_t segment = (address - low) >> bits;
    for (uint64_t hops = 0, back; (back = bs_jvm_number(memory, map + segment, 1)); segment -= back)
        if (back == FREE_SEGMENT || back > segment || ++hops > MAX_SEGMENT_HOPS)
            return 0;
    uint64_t block = low + (segment << bits), blob = block + at->block_size;
    bool is_used = bs_jvm_number(memory, block + at->block_is_used, 1);
    return is_used && address - blob < (uint32_t)bs_jvm_int(memory, blob + at->blob_size) ? blob : 0;
}

static bool is_modern(const struct code_blob *blob)
{
    return blob->reader->layout.version >= 25;
}

static uint64_t word_of(const struct code_blob *blob, uint64_t field)
{
    return bs_jvm_word(&blob->reader->memory, blob->start + field);
}

static int32_t int_of(const struct code_blob *blob, uint64_t field)
{
    return bs_jvm_int(&blob->reader->memory, blob->start + field);
}

static uint64_t offset_from(const struct code_blob *blob, uint64_t base, uint64_t field)
{
    return base + (uint64_t)int_of(blob, field);
}

/* Later versions keep an offset where earlier ones keep an address. */
static uint64_t address_in(const struct code_blob *blob, uint64_t base, uint64_t field)
{
    return is_modern(blob) ? offset_from(blob, base, field) : word_of(blob, field);
}

static uint64_t verified_entry(const struct code_blob *blob)
{
    uint64_t field = blob->reader->layout.at.compiled_entry;
    return is_modern(blob) ? blob->code + (uint16_t)int_of(blob, field) : word_of(blob, field);
}

static uint64_t debug_data(const struct code_blob *blob)
{
    return is_modern(blob) ? word_of(blob, blob->reader->layout.at.compiled_immutable) : blob->start;
}

/*
 * The compiler records scopes at calls and safepoints. A record stands for the instructions up to its
 * address, so this finds the first one at or after `address`. Gives the offset of its innermost scope, or 0.
 */
static uint32_t find_scope(const struct code_blob *blob, uint64_t address, bool *is_exact)
{
    const struct bs_jvm_fields *at = &blob->reader->layout.at;
    struct bs_jvm_memory *memory = &blob->reader->memory;
    uint64_t first = offset_from(blob, debug_data(blob), at->compiled_pcs);
    uint64_t end = offset_from(blob, debug_data(blob), at->compiled_pcs_end);
    uint64_t count = end > first ? (end - first) / at->pc_size : 0, low = 0;
    int64_t wanted = (int64_t)(address - blob->code);
    for (uint64_t high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (bs_jvm_int(memory, first + middle * at->pc_size + at->pc_offset) < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    *is_exact = low < count && bs_jvm_int(memory, first + low * at->pc_size + at->pc_offset) == wanted;
    uint32_t scope = 0;
    for (uint64_t i = low; !scope && i < count && i < low + MAX_SKIPPED_RECORDS; i++)
        scope = (uint32_t)bs_jvm_int(memory, first + i * at->pc_size + at->pc_scope);
    return scope;
}

/* Each scope begins with the offset of its caller's, the index of its method from 1, and its bytecode + 1. */
static bool read_scopes(const struct code_blob *blob, uint32_t offset, struct bs_jvm_code *code)
{
    struct bs_jvm_reader *reader = blob->reader;
    const struct bs_jvm_fields *at = &reader->layout.at;
    uint64_t scopes = address_in(blob, debug_data(blob), at->compiled_scopes), method = 0;
    uint64_t methods = is_modern(blob)
                           ? offset_from(blob, word_of(blob, at->blob_mutable_data), at->blob_relocation_size)
                           : offset_from(blob, blob->start, at->compiled_metadata);
    for (code->count = 0; offset && code->count < BS_JVM_MAX_SCOPES; code->count++) {
        uint64_t position = scopes + offset;
        offset = bs_jvm_stream_number(reader, &position);
        uint64_t index = bs_jvm_stream_number(reader, &position) - 1;
        int32_t bytecode = (int32_t)(bs_jvm_stream_number(reader, &position) - 1);
        method = bs_jvm_word(&reader->memory, methods + index * WORD);
        if (!bs_jvm_method_scope(reader, method, bytecode, &code->scopes[code->count]))
            return false;
    }
    return !offset && method == word_of(blob, at->compiled_method);
}

/* Returns whether the place lies before the end of the prologue. */
static bool read_interrupted_shape(const struct code_blob *blob, uint64_t address, struct bs_jvm_shape *shape)
{
    const struct bs_jvm_fields *at = &blob->reader->layout.at;
    struct bs_jvm_memory *memory = &blob->reader->memory;
    int32_t field = int_of(blob, at->blob_frame_complete),
            complete = is_modern(blob) ? (int16_t)field : field;
    if (complete >= 0 && address < blob->code + (uint64_t)complete) {
        bs_jvm_follow_prologue(memory, shape->is_stub ? blob->code : verified_entry(blob), address, shape);
        return true;
    }
    if (!shape->is_stub && address >= offset_from(blob, blob->start, at->compiled_stubs)) {
        shape->depth = 0;
        shape->has_saved_pointer = false;
    } else if (shape->is_stub && complete < 0) {
        shape->depth = BS_JVM_UNKNOWN_DEPTH;
    }
    bs_jvm_notice_epilogue(memory, address, shape);
    return false;
}

static bool read_compiled(const struct code_blob *blob, const struct bs_jvm_place *place, bool is_in_prologue,
                          struct bs_jvm_code *code)
{
    const struct bs_jvm_fields *at = &blob->reader->layout.at;
    struct bs_jvm_shape *shape = &code->shape;
    bool is_return = place->kind == JVM_AT_RETURN, is_exact = false;
    code->identity = (uint32_t)int_of(blob, at->compiled_id);
    shape->original_pc = int_of(blob, at->compiled_original_pc);
    shape->is_deoptimized = place->address == address_in(blob, blob->start, at->compiled_deopt) ||
                            place->address == address_in(blob, blob->start, at->compiled_deopt_mh);
    if (shape->is_deoptimized) {
        shape->depth = shape->full_depth;
        shape->has_saved_pointer = true;
    }
    uint32_t scope = is_in_prologue ? 0 : find_scope(blob, place->address + !is_return, &is_exact);
    /* A thread that stops at a safepoint returns to an instruction that follows no call. */
    shape->is_call |= is_exact || shape->is_deoptimized;
    if (scope && read_scopes(blob, scope, code))
        return true;
    code->count = 1;
    return bs_jvm_method_scope(blob->reader, word_of(blob, at->compiled_method),
                               is_in_prologue ? 0 : BS_JVM_NO_BYTECODE, &code->scopes[0]);
}

static bool read_blob(struct bs_jvm_reader *reader, const struct bs_jvm_place *place,
                      struct bs_jvm_code *code)
{
    const struct bs_jvm_layout *layout = &reader->layout;
    struct code_blob blob = {.reader = reader};
    for (size_t i = 0; !blob.start && i < BS_JVM_MAX_HEAPS && layout->heaps[i]; i++)
        blob.start = blob_in_heap(reader, layout->heaps[i], place->address);
    if (!blob.start || place->address < (blob.code = address_in(&blob, blob.start, layout->at.blob_code)))
        return false;
    code->owner = blob.start;
    char *name = code->scopes[0].name;
    bs_jvm_string(&reader->memory, word_of(&blob, layout->at.blob_name), name, BS_JVM_NAME_BYTES);
    int32_t words = int_of(&blob, layout->at.blob_frame_size);
    struct bs_jvm_shape *shape = &code->shape;
    shape->is_stub = strcmp(name, "nmethod") != 0 && strcmp(name, "native nmethod") != 0;
    shape->full_depth = words > 0 && words < MAX_FRAME_WORDS ? (words - 1) * WORD : BS_JVM_UNKNOWN_DEPTH;
    shape->depth = shape->full_depth;
    shape->has_saved_pointer = shape->depth > 0;
    shape->is_call = bs_jvm_follows_call(&reader->memory, place->address);
    bool is_in_prologue =
        place->kind == JVM_AT_INSTRUCTION && read_interrupted_shape(&blob, place->address, shape);
    if (!shape->is_stub)
        return read_compiled(&blob, place, is_in_prologue, code);
    code->count = 1;
    code->scopes[0].file[0] = '\0';
    code->scopes[0].line = 0;
    code->identity = bs_hash_bytes(name, strlen(name));
    return name[0] != '\0';
}

static bool read_bytecode(struct bs_jvm_reader *reader, const struct bs_jvm_place *place,
                          struct bs_jvm_code *code)
{
    int32_t bytecode;
    if (!bs_jvm_method_bytecode(reader, place->method, place->address, &bytecode) ||
        !bs_jvm_method_scope(reader, place->method, bytecode, &code->scopes[0]))
        return false;
    code->count = 1;
    code->owner = place->method;
    code->identity = bs_hash_bytes(code->scopes[0].name, strlen(code->scopes[0].name));
    return true;
}

bool bs_jvm_code_read(struct bs_jvm_reader *reader, const struct bs_jvm_place *place,
                      struct bs_jvm_code *code)
{
    code->shape = (struct bs_jvm_shape){0};
    bool is_read = (place->kind == JVM_AT_BYTECODE ? read_bytecode : read_blob)(reader, place, code);
    return is_read && !reader->memory.has_failed;
}
