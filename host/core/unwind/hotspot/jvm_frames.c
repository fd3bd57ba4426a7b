#include "core/unwind/hotspot/jvm_frames.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    /* The interpreter's registers, by their DWARF numbers. */
    HELD_RETURN = 0,    /* rax, while arguments are moved */
    CALLEE = 3,         /* rbx, on entry; on exit it has the caller's stack pointer */
    NEXT_BYTECODE = 13, /* r13; on entry it has the caller's stack pointer, and on exit the return address */
    /* The slots of an interpreted frame, in bytes below the frame pointer. */
    CALLER_STACK_SLOT = 1 * WORD,
    METHOD_SLOT = 3 * WORD,
    BYTECODE_SLOT = 8 * WORD,
    MAX_METHOD_BYTES = 1 << 16,
    MAX_ENTRY_BYTES = 1 << 16, /* of arguments and local variables */
    MAX_PUSHED_WORDS = 24,     /* by code that saves registers outside of its frame */
};

struct frame_reader {
    struct bs_jvm *jvm;
    struct bs_jvm_sites *sites;
    struct bs_walk *walk;
    struct bs_jvm_frame *frame;
    uint64_t pc, sp, fp;
    bool allows_native_caller;
};

static uint64_t register_or_zero(const struct frame_reader *reader, unsigned number)
{
    const struct bs_registers *registers = &reader->walk->registers;
    return bs_register_is_known(registers, number) ? registers->values[number] : 0;
}

static bool read_stack(const struct frame_reader *reader, uint64_t address, uint64_t *word)
{
    return address >= reader->sp && bs_stack_read(reader->walk->memory, address, word);
}

static struct bs_jvm_site *find_site(const struct frame_reader *reader, uint64_t kind, uint64_t address,
                                     uint64_t method)
{
    return bs_jvm_sites_find(reader->sites, reader->jvm, reader->walk,
                             (struct bs_jvm_place){kind, address, method});
}

static bool is_in_interpreter(const struct bs_jvm_layout *layout, uint64_t address)
{
    return address >= layout->interpreter_start && address < layout->interpreter_limit;
}

static bool can_return_to(const struct frame_reader *reader, uint64_t address)
{
    const struct bs_jvm_layout *layout = &reader->jvm->layout;
    if (address == layout->call_stub_return || is_in_interpreter(layout, address))
        return true;
    if (address >= layout->code_start && address < layout->code_limit) {
        const struct bs_jvm_site *site = find_site(reader, JVM_AT_RETURN, address, 0);
        return site && site->shape.is_call;
    }
    const struct bs_region *region =
        reader->allows_native_caller
            ? bs_address_space_region(reader->walk->space, address, reader->walk->stack->time)
            : NULL;
    return region && region->module;
}

/* Java code keeps no other register for its caller. */
static bool return_to(const struct frame_reader *reader, uint64_t pc, uint64_t sp, uint64_t fp)
{
    if (sp < reader->sp || !can_return_to(reader, pc))
        return false;
    struct bs_registers *caller = &reader->frame->caller;
    *caller = (struct bs_registers){0};
    bs_register_set(caller, BS_REGISTER_PC, pc);
    bs_register_set(caller, BS_REGISTER_SP, sp);
    bs_register_set(caller, BS_REGISTER_FP, fp);
    return reader->frame->has_caller = true;
}

/* The caller's stack pointer is `sp`, or right above the slot if that is 0. */
static bool return_by_slot(const struct frame_reader *reader, uint64_t slot, bool has_saved_pointer,
                           uint64_t sp)
{
    uint64_t pc, fp = reader->fp;
    return read_stack(reader, slot, &pc) && (!has_saved_pointer || read_stack(reader, slot - WORD, &fp)) &&
           return_to(reader, pc, sp ? sp : slot + WORD, fp);
}

static bool return_by_frame_pointer(const struct frame_reader *reader, uint64_t sp)
{
    return reader->fp % WORD == 0 && return_by_slot(reader, reader->fp + WORD, true, sp);
}

/* The caller's stack pointer, while the interpreter or an adapter builds a frame; or 0. */
static uint64_t entering_from(const struct frame_reader *reader)
{
    uint64_t sp = register_or_zero(reader, NEXT_BYTECODE);
    return sp - reader->sp < MAX_ENTRY_BYTES ? sp : 0;
}

/* Until the frame has its method, that is in a register. */
static bool read_entered_frame(const struct frame_reader *reader)
{
    uint64_t sp = entering_from(reader);
    bool is_begun = reader->fp - reader->sp < METHOD_SLOT;
    if (!sp && !(is_begun && read_stack(reader, reader->fp - CALLER_STACK_SLOT, &sp)))
        return false;
    struct bs_jvm_site *site = find_site(reader, JVM_AT_BYTECODE, 0, register_or_zero(reader, CALLEE));
    if (!site)
        return false;
    bool has_caller = reader->fp >= reader->sp && reader->fp < sp
                          ? return_by_frame_pointer(reader, sp)
                          : return_by_slot(reader, reader->sp, false, sp) ||
                                return_to(reader, register_or_zero(reader, HELD_RETURN), sp, reader->fp) ||
                                return_by_slot(reader, reader->sp + WORD, true, sp);
    reader->frame->site = has_caller ? site : NULL;
    return has_caller;
}

/* The frame has been dropped, and its caller is compiled. */
static bool return_from_exit(const struct frame_reader *reader)
{
    uint64_t sp = register_or_zero(reader, CALLEE);
    return sp - reader->sp < MAX_ENTRY_BYTES &&
           (return_to(reader, register_or_zero(reader, NEXT_BYTECODE), sp, reader->fp) ||
            return_by_slot(reader, reader->sp, false, sp));
}

/* The slot of the bytecode is written only before a call. */
static bool read_interpreted_frame(const struct frame_reader *reader)
{
    uint64_t method, bytecode = 0, sp;
    bool is_interrupted = reader->walk->is_interrupted;
    if (!read_stack(reader, reader->fp - METHOD_SLOT, &method) ||
        !(read_stack(reader, reader->fp - BYTECODE_SLOT, &bytecode) || is_interrupted))
        return false;
    struct bs_jvm_frame *frame = reader->frame;
    uint64_t latest = register_or_zero(reader, NEXT_BYTECODE);
    if (is_interrupted && latest - bytecode + MAX_METHOD_BYTES < 2 * (uint64_t)MAX_METHOD_BYTES)
        frame->site = find_site(reader, JVM_AT_BYTECODE, latest, method);
    if (!frame->site)
        frame->site = find_site(reader, JVM_AT_BYTECODE, bytecode, method);
    /* A method that can no longer be read still has a caller. */
    return (frame->site || !is_interrupted || reader->jvm->failed_at > reader->walk->stack->time) &&
           read_stack(reader, reader->fp - CALLER_STACK_SLOT, &sp) && sp > reader->fp &&
           return_by_frame_pointer(reader, sp);
}

static void read_interpreted(const struct frame_reader *reader)
{
    struct bs_jvm_frame *frame = reader->frame;
    if (!reader->walk->is_interrupted) {
        read_interpreted_frame(reader);
        return;
    }
    frame->name = "Interpreter";
    if (!read_entered_frame(reader) && !read_interpreted_frame(reader) && !frame->site)
        return_from_exit(reader);
}

/* A virtual thread that has been parked returns to a stub, which fetches its next frames from the heap. */
static bool is_return_barrier(const struct frame_reader *reader, uint64_t address)
{
    const struct bs_jvm_layout *layout = &reader->jvm->layout;
    bool is_generated = address >= layout->code_start && address < layout->code_limit;
    const struct bs_jvm_site *site = is_generated ? find_site(reader, JVM_AT_RETURN, address, 0) : NULL;
    return site && site->shape.is_stub && site->frames[0].name &&
           strstr(site->frames[0].name, "(continuation");
}

/* Beyond a return barrier lie the carrier's frames, which did not make the call. */
static bool return_by_search(const struct frame_reader *reader, uint64_t from, bool has_saved_pointer)
{
    for (uint64_t i = 0, word; i < MAX_PUSHED_WORDS; i++) {
        if (return_by_slot(reader, from + i * WORD, has_saved_pointer, 0))
            return true;
        if (read_stack(reader, from + i * WORD, &word) && is_return_barrier(reader, word))
            break;
    }
    return false;
}

/* The barrier at a compiled method's entry pushes a word before it builds its frame. */
static bool return_from_stub_frame(const struct frame_reader *reader)
{
    uint64_t fp, pc;
    return return_by_frame_pointer(reader, 0) ||
           (read_stack(reader, reader->fp, &fp) && read_stack(reader, reader->fp + 2 * WORD, &pc) &&
            return_to(reader, pc, reader->fp + 3 * WORD, fp));
}

/* Stubs are written by hand. Most have no frame, or one with a frame pointer. */
static bool return_from_stub(const struct frame_reader *reader)
{
    uint64_t top;
    if (!reader->walk->is_interrupted)
        return return_from_stub_frame(reader) || return_by_search(reader, reader->sp, false);
    return return_by_slot(reader, reader->sp, false, 0) ||
           (read_stack(reader, reader->sp, &top) && top == reader->fp &&
            return_by_slot(reader, reader->sp + WORD, true, 0)) ||
           return_to(reader, register_or_zero(reader, HELD_RETURN), entering_from(reader), reader->fp) ||
           return_from_stub_frame(reader) || return_by_search(reader, reader->sp, false);
}

static void read_generated(struct frame_reader *reader)
{
    bool is_interrupted = reader->walk->is_interrupted;
    struct bs_jvm_site *site =
        find_site(reader, is_interrupted ? JVM_AT_INSTRUCTION : JVM_AT_RETURN, reader->pc, 0);
    uint64_t original;
    if (site && site->shape.is_deoptimized &&
        read_stack(reader, reader->sp + (uint64_t)site->shape.original_pc, &original)) {
        struct bs_jvm_site *call =
            original == reader->pc ? NULL : find_site(reader, JVM_AT_RETURN, original, 0);
        site = call && call->owner == site->owner ? call : site;
    }
    if (!(reader->frame->site = site))
        return;
    const struct bs_jvm_shape shape = site->shape;
    reader->allows_native_caller = shape.is_stub;
    if (shape.depth != BS_JVM_UNKNOWN_DEPTH) {
        uint64_t slot = reader->sp + (uint64_t)shape.depth, word;
        /* Past the end of the copy there is nothing to search for. */
        if (!read_stack(reader, slot, &word) || return_by_slot(reader, slot, shape.has_saved_pointer, 0) ||
            is_return_barrier(reader, word))
            return;
    }
    if (shape.is_stub) {
        return_from_stub(reader);
    } else if (shape.full_depth > 0) {
        /* A loop's own entry has a prologue in the middle of the code, and slow paths push registers. */
        uint64_t full = reader->sp + (uint64_t)shape.full_depth;
        if (!is_interrupted ||
            !(return_by_slot(reader, full, true, 0) || return_by_slot(reader, reader->sp, false, 0) ||
              return_by_slot(reader, reader->sp + WORD, true, 0)))
            return_by_search(reader, full, true);
    }
}

void bs_jvm_frame_read(struct bs_jvm *jvm, struct bs_jvm_sites *sites, struct bs_walk *walk,
                       struct bs_jvm_frame *frame)
{
    struct frame_reader reader = {.jvm = jvm, .sites = sites, .walk = walk, .frame = frame};
    reader.pc = register_or_zero(&reader, BS_REGISTER_PC);
    reader.sp = register_or_zero(&reader, BS_REGISTER_SP);
    reader.fp = register_or_zero(&reader, BS_REGISTER_FP);
    frame->site = NULL;
    frame->name = NULL;
    frame->has_caller = false;
    if (reader.pc == jvm->layout.call_stub_return) {
        frame->name = "call_stub";
        reader.allows_native_caller = true;
        return_by_frame_pointer(&reader, 0);
    } else if (is_in_interpreter(&jvm->layout, reader.pc)) {
        read_interpreted(&reader);
    } else {
        read_generated(&reader);
    }
}
