/* Where one JVM keeps things, by the tables of fields and types that HotSpot exports for debuggers. */
#ifndef BS_JVM_LAYOUT_H
#define BS_JVM_LAYOUT_H

#include "core/unwind/hotspot/jvm_memory.h"

/* The addresses of variables of libjvm.so. The last three are 0 if it lacks them or is stripped. */
enum bs_jvm_variable {
    JVM_FIELDS,
    JVM_FIELD_STRIDE,
    JVM_FIELD_TYPE,
    JVM_FIELD_NAME,
    JVM_FIELD_IS_STATIC,
    JVM_FIELD_OFFSET,
    JVM_FIELD_ADDRESS,
    JVM_TYPES,
    JVM_TYPE_STRIDE,
    JVM_TYPE_NAME,
    JVM_TYPE_SIZE,
    JVM_GC_EPOCH,
    JVM_SWEEPS,
    JVM_UNLOADING_CYCLE,
    JVM_VARIABLES
};

extern const char *const bs_jvm_variable_symbols[JVM_VARIABLES];

/* Each is the offset of a field, the address of a static one, or the size of a type. */
struct bs_jvm_fields {
    uint64_t version, collected_heap, collections;
    uint64_t heaps, code_start, code_limit, list_length, list_items;
    uint64_t heap_memory, heap_segment_map, heap_segment_bits, space_low, space_high, block_size,
        block_is_used;
    uint64_t interpreter, queue_buffer, queue_limit, call_stub_return;
    uint64_t blob_name, blob_size, blob_frame_size, blob_frame_complete, blob_code;
    uint64_t blob_relocation_size, blob_mutable_data;
    uint64_t compiled_method, compiled_id, compiled_entry, compiled_stubs, compiled_metadata,
        compiled_immutable;
    uint64_t compiled_pcs, compiled_pcs_end, compiled_scopes, compiled_deopt, compiled_deopt_mh;
    uint64_t compiled_original_pc, pc_size, pc_offset, pc_scope;
    uint64_t method_body, body_size, body_pool, body_flags, body_code_size, body_name;
    uint64_t pool_size, pool_class, pool_length, pool_source, class_name, symbol_length, symbol_text;
    uint64_t narrow_class_base, narrow_class_shift, object_class, monitor_object, monitor_owner;
    uint64_t threads, threads_length, threads_items, thread_stack_base, thread_stack_size, thread_os, os_tid;
    uint64_t thread_owner_id, thread_locks, locks_top, locks_base;
};

enum {
    BS_JVM_MAX_HEAPS = 4
};

struct bs_jvm_layout {
    uint64_t variables[JVM_VARIABLES];
    int version; /* such as 21 */
    struct bs_jvm_fields at;
    /* These do not change once the JVM has started. */
    uint64_t code_start, code_limit, interpreter_start, interpreter_limit, call_stub_return;
    uint64_t heaps[BS_JVM_MAX_HEAPS];
};

enum bs_jvm_status {
    JVM_NOT_READY, /* it is still starting, or could not be read */
    JVM_READY,
    JVM_UNKNOWN_VERSION
};

/* Fills a layout that has its `variables`. After JVM_NOT_READY, a later call goes on from there. */
enum bs_jvm_status bs_jvm_layout_read(struct bs_jvm_layout *layout, struct bs_jvm_memory *memory);

/* A JVM that is starting reserves too much for its interpreter, and gives the rest to other code later. */
void bs_jvm_layout_find_interpreter(struct bs_jvm_layout *layout, struct bs_jvm_memory *memory);

#endif
