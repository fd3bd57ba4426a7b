#include "core/unwind/hotspot/jvm_layout.h"

#include <string.h>

#include "core/base/array.h"

enum {
    MAX_ENTRIES = 4096,
    MAX_NAME = 48
};

/* Sets of versions. */
enum {
    V17 = 1,
    V21 = 2,
    V25 = 4,
    OLD = V17 | V21,
    ALL = OLD | V25
};

const char *const bs_jvm_variable_symbols[JVM_VARIABLES] = {
    [JVM_FIELDS] = "gHotSpotVMStructs",
    [JVM_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [JVM_FIELD_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
    [JVM_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [JVM_FIELD_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
    [JVM_FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [JVM_FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [JVM_TYPES] = "gHotSpotVMTypes",
    [JVM_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [JVM_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [JVM_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
    [JVM_GC_EPOCH] = "_ZN9CodeCache9_gc_epochE",
    [JVM_SWEEPS] = "_ZN14NMethodSweeper11_traversalsE",
    [JVM_UNLOADING_CYCLE] = "_ZN9CodeCache16_unloading_cycleE",
};

#define AT(member) offsetof(struct bs_jvm_fields, member)

/* An empty field stands for the size of the type. */
static const struct wanted_field {
    const char *type, *field;
    size_t member;
    unsigned versions;
} WANTED[] = {
    {"Abstract_VM_Version", "_vm_major_version", AT(version), ALL},
    {"Universe", "_collectedHeap", AT(collected_heap), ALL},
    {"CollectedHeap", "_total_collections", AT(collections), ALL},
    {"CodeCache", "_heaps", AT(heaps), ALL},
    {"CodeCache", "_low_bound", AT(code_start), ALL},
    {"CodeCache", "_high_bound", AT(code_limit), ALL},
    {"GrowableArrayBase", "_len", AT(list_length), ALL},
    {"GrowableArray<int>", "_data", AT(list_items), ALL},
    {"CodeHeap", "_memory", AT(heap_memory), ALL},
    {"CodeHeap", "_segmap", AT(heap_segment_map), ALL},
    {"CodeHeap", "_log2_segment_size", AT(heap_segment_bits), ALL},
    {"VirtualSpace", "_low", AT(space_low), ALL},
    {"VirtualSpace", "_high", AT(space_high), ALL},
    {"HeapBlock", "", AT(block_size), ALL},
    {"HeapBlock::Header", "_used", AT(block_is_used), ALL},
    {"AbstractInterpreter", "_code", AT(interpreter), ALL},
    {"StubQueue", "_stub_buffer", AT(queue_buffer), ALL},
    {"StubQueue", "_buffer_limit", AT(queue_limit), ALL},
    {"StubRoutines", "_call_stub_return_address", AT(call_stub_return), ALL},
    {"CodeBlob", "_name", AT(blob_name), ALL},
    {"CodeBlob", "_size", AT(blob_size), ALL},
    {"CodeBlob", "_frame_size", AT(blob_frame_size), ALL},
    {"CodeBlob", "_frame_complete_offset", AT(blob_frame_complete), ALL},
    {"CodeBlob", "_code_begin", AT(blob_code), OLD},
    {"CodeBlob", "_code_offset", AT(blob_code), V25},
    {"CodeBlob", "_relocation_size", AT(blob_relocation_size), V25},
    {"CodeBlob", "_mutable_data", AT(blob_mutable_data), V25},
    {"CompiledMethod", "_method", AT(compiled_method), OLD},
    {"CompiledMethod", "_scopes_data_begin", AT(compiled_scopes), OLD},
    {"CompiledMethod", "_deopt_handler_begin", AT(compiled_deopt), OLD},
    {"CompiledMethod", "_deopt_mh_handler_begin", AT(compiled_deopt_mh), OLD},
    {"nmethod", "_method", AT(compiled_method), V25},
    {"nmethod", "_scopes_data_offset", AT(compiled_scopes), V25},
    {"nmethod", "_deopt_handler_offset", AT(compiled_deopt), V25},
    {"nmethod", "_deopt_mh_handler_offset", AT(compiled_deopt_mh), V25},
    {"nmethod", "_compile_id", AT(compiled_id), ALL},
    {"nmethod", "_verified_entry_point", AT(compiled_entry), OLD},
    {"nmethod", "_verified_entry_offset", AT(compiled_entry), V25},
    {"nmethod", "_stub_offset", AT(compiled_stubs), ALL},
    {"nmethod", "_metadata_offset", AT(compiled_metadata), OLD},
    {"nmethod", "_immutable_data", AT(compiled_immutable), V25},
    {"nmethod", "_scopes_pcs_offset", AT(compiled_pcs), ALL},
    {"nmethod", "_dependencies_offset", AT(compiled_pcs_end), OLD},
    {"nmethod", "_scopes_data_offset", AT(compiled_pcs_end), V25},
    {"nmethod", "_orig_pc_offset", AT(compiled_original_pc), ALL},
    {"PcDesc", "", AT(pc_size), ALL},
    {"PcDesc", "_pc_offset", AT(pc_offset), ALL},
    {"PcDesc", "_scope_decode_offset", AT(pc_scope), ALL},
    {"Method", "_constMethod", AT(method_body), ALL},
    {"ConstMethod", "", AT(body_size), ALL},
    {"ConstMethod", "_constants", AT(body_pool), ALL},
    {"ConstMethod", "_flags", AT(body_flags), V17},
    {"ConstMethod", "_flags._flags", AT(body_flags), V21 | V25},
    {"ConstMethod", "_code_size", AT(body_code_size), ALL},
    {"ConstMethod", "_name_index", AT(body_name), ALL},
    {"ConstantPool", "", AT(pool_size), ALL},
    {"ConstantPool", "_pool_holder", AT(pool_class), ALL},
    {"ConstantPool", "_length", AT(pool_length), ALL},
    {"ConstantPool", "_source_file_name_index", AT(pool_source), ALL},
    {"Klass", "_name", AT(class_name), ALL},
    {"Symbol", "_length", AT(symbol_length), ALL},
    {"Symbol", "_body", AT(symbol_text), ALL},
    {"CompressedKlassPointers", "_narrow_klass._base", AT(narrow_class_base), OLD},
    {"CompressedKlassPointers", "_narrow_klass._shift", AT(narrow_class_shift), OLD},
    {"CompressedKlassPointers", "_base", AT(narrow_class_base), V25},
    {"CompressedKlassPointers", "_shift", AT(narrow_class_shift), V25},
    {"oopDesc", "_metadata._compressed_klass", AT(object_class), ALL},
    {"ObjectMonitor", "_object", AT(monitor_object), ALL},
    {"ObjectMonitor", "_owner", AT(monitor_owner), ALL},
    {"ThreadsSMRSupport", "_java_thread_list", AT(threads), ALL},
    {"ThreadsList", "_length", AT(threads_length), ALL},
    {"ThreadsList", "_threads", AT(threads_items), ALL},
    {"JavaThread", "_stack_base", AT(thread_stack_base), ALL},
    {"JavaThread", "_stack_size", AT(thread_stack_size), ALL},
    {"JavaThread", "_osthread", AT(thread_os), OLD},
    {"Thread", "_osthread", AT(thread_os), V25},
    {"OSThread", "_thread_id", AT(os_tid), ALL},
    {"JavaThread", "_monitor_owner_id", AT(thread_owner_id), V25},
    {"JavaThread", "_lock_stack", AT(thread_locks), V21 | V25},
    {"LockStack", "_top", AT(locks_top), V21 | V25},
    {"LockStack", "_base[0]", AT(locks_base), V21 | V25},
};

struct table_search {
    struct bs_jvm_layout *layout;
    bool is_found[BS_LENGTH(WANTED)];
};

static void take(struct table_search *search, const char *type, const char *field, uint64_t value)
{
    for (size_t i = 0; i < BS_LENGTH(WANTED); i++) {
        if (strcmp(WANTED[i].type, type) == 0 && strcmp(WANTED[i].field, field) == 0) {
            memcpy((char *)&search->layout->at + WANTED[i].member, &value, sizeof(value));
            search->is_found[i] = true;
        }
    }
}

/* Says whether the entry has that name. The last one has none. */
static bool read_name(struct bs_jvm_memory *memory, uint64_t pointer, char name[MAX_NAME])
{
    uint64_t address = bs_jvm_word(memory, pointer);
    if (address)
        bs_jvm_string(memory, address, name, MAX_NAME);
    return address != 0;
}

static void search_tables(struct table_search *search, struct bs_jvm_memory *memory)
{
    uint64_t values[JVM_GC_EPOCH];
    for (size_t i = 0; i < BS_LENGTH(values); i++)
        values[i] = bs_jvm_word(memory, search->layout->variables[i]);
    char type[MAX_NAME], field[MAX_NAME];
    /* The library's constructors have not run yet. */
    memory->has_failed |= !values[JVM_FIELD_STRIDE] || !values[JVM_TYPE_STRIDE];
    for (uint64_t i = 0, entry = values[JVM_FIELDS];
         i < MAX_ENTRIES && read_name(memory, entry + values[JVM_FIELD_TYPE], type) &&
         read_name(memory, entry + values[JVM_FIELD_NAME], field);
         i++, entry += values[JVM_FIELD_STRIDE]) {
        bool is_static = bs_jvm_int(memory, entry + values[JVM_FIELD_IS_STATIC]);
        take(search, type, field,
             bs_jvm_word(memory, entry + values[is_static ? JVM_FIELD_ADDRESS : JVM_FIELD_OFFSET]));
    }
    for (uint64_t i = 0, entry = values[JVM_TYPES];
         i < MAX_ENTRIES && read_name(memory, entry + values[JVM_TYPE_NAME], type);
         i++, entry += values[JVM_TYPE_STRIDE])
        take(search, type, "", bs_jvm_word(memory, entry + values[JVM_TYPE_SIZE]));
}

static enum bs_jvm_status read_fields(struct bs_jvm_layout *layout, struct bs_jvm_memory *memory)
{
    struct table_search search = {.layout = layout};
    search_tables(&search, memory);
    int version = layout->at.version ? bs_jvm_int(memory, layout->at.version) : 0;
    if (memory->has_failed)
        return JVM_NOT_READY;
    layout->version = version;
    unsigned set = version == 17 ? V17 : version == 21 ? V21 : version == 25 ? V25 : 0;
    for (size_t i = 0; i < BS_LENGTH(WANTED); i++)
        if (WANTED[i].versions & set && !search.is_found[i])
            return JVM_UNKNOWN_VERSION;
    return set && layout->at.pc_size ? JVM_READY : JVM_UNKNOWN_VERSION;
}

void bs_jvm_layout_find_interpreter(struct bs_jvm_layout *layout, struct bs_jvm_memory *memory)
{
    uint64_t queue = bs_jvm_word(memory, layout->at.interpreter);
    uint64_t start = bs_jvm_word(memory, queue + layout->at.queue_buffer);
    uint32_t size = (uint32_t)bs_jvm_int(memory, queue + layout->at.queue_limit);
    if (!memory->has_failed) {
        layout->interpreter_start = start;
        layout->interpreter_limit = start + size;
    }
}

enum bs_jvm_status bs_jvm_layout_read(struct bs_jvm_layout *layout, struct bs_jvm_memory *memory)
{
    enum bs_jvm_status status = layout->version ? JVM_READY : read_fields(layout, memory);
    if (status != JVM_READY)
        return status;
    const struct bs_jvm_fields *at = &layout->at;
    uint64_t list = bs_jvm_word(memory, at->heaps);
    bs_jvm_layout_find_interpreter(layout, memory);
    layout->call_stub_return = bs_jvm_word(memory, at->call_stub_return);
    layout->code_start = bs_jvm_word(memory, at->code_start);
    layout->code_limit = bs_jvm_word(memory, at->code_limit);
    uint64_t heaps = bs_jvm_word(memory, list + at->list_items);
    int32_t count = bs_jvm_int(memory, list + at->list_length);
    for (int i = 0; i < BS_JVM_MAX_HEAPS; i++)
        layout->heaps[i] = i < count ? bs_jvm_word(memory, heaps + i * sizeof(uint64_t)) : 0;
    return memory->has_failed || !layout->call_stub_return ? JVM_NOT_READY : JVM_READY;
}
