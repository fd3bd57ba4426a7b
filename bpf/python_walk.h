/*
 * The steps that read a thread's frames from CPython's memory. BPF programs take them for the current thread,
 * and the host for one that sleeps. Each supplies the loops and python_read. Any word may be garbage.
 */
#ifndef BS_BPF_PYTHON_WALK_H
#define BS_BPF_PYTHON_WALK_H

#include "python.h"

#define PYTHON_STEP static inline __attribute__((always_inline))

/* These are the same in all versions that we know. */
enum {
    PYTHON_TYPE_AT = 8,
    PYTHON_SIZE_AT = 16,
    PYTHON_TYPE_SIZES_AT = 32,
    PYTHON_BYTES_AT = 32,
    PYTHON_GIL_HOLDER_AT = 8,
    PYTHON_EARLIER_C_FRAME_AT = 16,
    PYTHON_OWNED_BY_INTERPRETER = 3,
    PYTHON_POINTER_TAGS = 3,
    PYTHON_CODE_UNIT = 2,
    PYTHON_TEXT_IS_COMPACT = 1 << 5,
    PYTHON_TEXT_IS_ASCII = 1 << 6,
    PYTHON_TAIL_BYTES = 32,
};

struct python_walk {
    struct python_program program;
    __u64 interpreter, state; /* the next to be searched */
    __u64 found, oldest;      /* thread states */
    __u64 frame, c_frame;     /* the next to be read */
    __u64 code_type;
    __u64 plain_id; /* of the last code object, without its texts */
    __u64 file, file_hash;
    __u32 thread, oldest_id;

    /* What was read last. The sizes are powers of two, which bounds an index without a branch. */
    __u64 pair[2];
    union python_words {
        __u64 words[32];
        __s32 numbers[64];
        __u8 bytes[256];
    } frame_fields, code_fields;
    struct {
        __u64 length, hash, state;
    } header;
    struct python_text text;
    __u64 text_end;
    __u64 tail[PYTHON_TAIL_BYTES / sizeof(__u64)];
};

/* Reads `size` bytes, but no more than the constant `most`. Gives zeros if it fails. */
#ifndef python_read
#error "define python_read(walk, into, size, most, address)"
#endif

#define PYTHON_FIELD(fields, as, offset)                                                                     \
    ((fields).as[(offset) / sizeof((fields).as[0]) % (sizeof(fields) / sizeof((fields).as[0]))])

PYTHON_STEP __u64 python_word(struct python_walk *walk, __u64 address)
{
    (void)python_read(walk, walk->pair, sizeof(__u64), sizeof(__u64), address);
    return walk->pair[0];
}

PYTHON_STEP __u64 python_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

/* Sets `frame` to the innermost of a thread state. Returns whether that runs any Python code. */
PYTHON_STEP bool python_enter_state(struct python_walk *walk, __u64 state)
{
    const struct python_layout *layout = &walk->program.layout;
    walk->frame = walk->c_frame = python_word(walk, state + layout->state.frame);
    if (layout->minor < 13)
        walk->frame = python_word(walk, walk->c_frame + layout->state.c_frame);
    /* From 3.12 on, the outermost frame is the interpreter's own. */
    return layout->minor < 12 ? walk->frame : python_word(walk, walk->frame + layout->frame.previous);
}

PYTHON_STEP bool python_is_own_state(struct python_walk *walk, __u64 state)
{
    return python_word(walk, state + walk->program.layout.state.native_id) == walk->thread;
}

PYTHON_STEP void python_begin_search(struct python_walk *walk)
{
    walk->interpreter = python_word(walk, walk->program.runtime + walk->program.layout.runtime.interpreters);
    walk->state = walk->found = walk->oldest = walk->oldest_id = 0;
}

/* Returns whether the search is over. A thread can have a state in each interpreter, but few of them run. */
PYTHON_STEP bool python_search(struct python_walk *walk)
{
    const struct python_layout *layout = &walk->program.layout;
    if (!walk->state) {
        if (!walk->interpreter)
            return true;
        walk->state = python_word(walk, walk->interpreter + layout->interpreter.states);
        walk->interpreter = python_word(walk, walk->interpreter + layout->interpreter.next);
        return false;
    }
    walk->oldest = walk->state;
    walk->state = python_word(walk, walk->oldest + layout->state.next);
    walk->oldest_id = (__u32)python_word(walk, walk->oldest + layout->state.native_id);
    if (walk->oldest_id != walk->thread)
        return false;
    walk->found = walk->oldest;
    return python_enter_state(walk, walk->found);
}

/*
 * After a fork, the only thread's state can still have its id in the parent. If the oldest state is another
 * thread's after all, no native frame will have the addresses of its frames.
 */
PYTHON_STEP void python_end_search(struct python_walk *walk, bool is_first_thread)
{
    if (!walk->found && is_first_thread)
        walk->found = walk->oldest;
}

/* Call it once `found` is known. */
PYTHON_STEP void python_begin_stack(struct python_walk *walk, struct python_stack *stack)
{
    const struct python_layout *layout = &walk->program.layout;
    stack->thread = walk->thread;
    stack->gil = stack->holder = stack->count = 0;
    stack->is_partial = false;
    walk->frame = walk->code_type = walk->file = walk->file_hash = 0;
    if (!walk->found)
        return;
    python_enter_state(walk, walk->found);
    __u64 interpreter = python_word(walk, walk->found + layout->state.interpreter);
    stack->gil = layout->minor < 12 ? walk->program.runtime + layout->runtime.gil
                                    : python_word(walk, interpreter + layout->interpreter.gil);
    /* The last holder, and then whether it still has the lock. */
    (void)python_read(walk, walk->pair, sizeof(walk->pair), sizeof(walk->pair),
                      stack->gil + PYTHON_GIL_HOLDER_AT);
    if ((__u32)walk->pair[1] == 1)
        stack->holder = (__u32)python_word(walk, walk->pair[0] + layout->state.native_id);
}

/* Sets `text` to at most the last `most` bytes of a string, and `text_end` to where they end. */
PYTHON_STEP bool python_find_text(struct python_walk *walk, __u64 string, __u32 most)
{
    const struct python_layout *layout = &walk->program.layout;
    (void)python_read(walk, &walk->header, sizeof(walk->header), sizeof(walk->header),
                      string + PYTHON_SIZE_AT);
    __u64 state = walk->header.state, width = state >> 2 & 7, size = walk->header.length * width;
    __u64 is_ascii = state / PYTHON_TEXT_IS_ASCII & 1;
    walk->text_end = string + is_ascii * layout->text.ascii + (is_ascii ^ 1) * layout->text.compact + size;
    walk->text.width = (__u32)width;
    walk->text.size = size < most ? (__u32)size : most;
    return state & PYTHON_TEXT_IS_COMPACT;
}

/* 0 if the string cannot be read. */
PYTHON_STEP __u64 python_hash_text(struct python_walk *walk, __u64 string)
{
    __builtin_memset(walk->tail, 0, sizeof(walk->tail));
    if (!python_find_text(walk, string, PYTHON_TAIL_BYTES) ||
        !python_read(walk, walk->tail, walk->text.size, PYTHON_TAIL_BYTES, walk->text_end - walk->text.size))
        return 0;
    __u64 hash = python_mix(python_mix(walk->header.length, walk->tail[0]), walk->tail[1]);
    return python_mix(python_mix(hash, walk->tail[2]), walk->tail[3]) | 1;
}

/* Only the type of code objects has their size, and items of one code unit. */
PYTHON_STEP bool python_is_code_type(struct python_walk *walk, __u64 type)
{
    if (type == walk->code_type)
        return type;
    (void)python_read(walk, walk->pair, sizeof(walk->pair), sizeof(walk->pair), type + PYTHON_TYPE_SIZES_AT);
    if (walk->pair[0] != walk->program.layout.code.instructions || walk->pair[1] != PYTHON_CODE_UNIT)
        return false;
    walk->code_type = type;
    return true;
}

/* Reads a code object into `code_fields`, and returns its id; or 0 if it is none. */
PYTHON_STEP __u64 python_identify_code(struct python_walk *walk, __u64 address)
{
    const struct python_layout *layout = &walk->program.layout;
    union python_words *code = &walk->code_fields;
    (void)python_read(walk, code, PYTHON_CODE_BYTES, PYTHON_CODE_BYTES, address);
    if (!python_is_code_type(walk, PYTHON_FIELD(*code, words, PYTHON_TYPE_AT)))
        return 0;
    __u64 name = PYTHON_FIELD(*code, words, layout->code.name),
          file = PYTHON_FIELD(*code, words, layout->code.file);
    __u64 id = python_mix(python_mix(address, name), file);
    id = python_mix(id, PYTHON_FIELD(*code, words, PYTHON_SIZE_AT));
    id = python_mix(id, PYTHON_FIELD(*code, words, layout->code.lines));
    walk->plain_id = python_mix(id, (__u32)PYTHON_FIELD(*code, numbers, layout->code.first_line)) | 1;
    /* Code that is made and freed in a loop, or in two children of one parent, gets the same addresses. */
    if (file != walk->file)
        walk->file_hash = python_hash_text(walk, file);
    walk->file = file;
    __u64 name_hash = walk->file_hash ? python_hash_text(walk, name) : 0;
    return name_hash ? python_mix(python_mix(walk->plain_id, name_hash), walk->file_hash) | 1
                     : walk->plain_id;
}

/* Of the code object that was identified last. `code` is followed by room for the constant `most` bytes. */
PYTHON_STEP bool python_describe_code(struct python_walk *walk, struct python_code *code, const __u32 most)
{
    const struct python_layout *layout = &walk->program.layout;
    union python_words *fields = &walk->code_fields;
    code->first_line = PYTHON_FIELD(*fields, numbers, layout->code.first_line);
    if (!python_find_text(walk, PYTHON_FIELD(*fields, words, layout->code.name), PYTHON_NAME_BYTES) ||
        !python_read(walk, code->name_bytes, walk->text.size, PYTHON_NAME_BYTES,
                     walk->text_end - walk->text.size))
        return false;
    code->name = walk->text;
    if (!python_find_text(walk, PYTHON_FIELD(*fields, words, layout->code.file), PYTHON_FILE_BYTES) ||
        !python_read(walk, code->file_bytes, walk->text.size, PYTHON_FILE_BYTES,
                     walk->text_end - walk->text.size))
        return false;
    code->file = walk->text;
    __u64 lines = PYTHON_FIELD(*fields, words, layout->code.lines),
          size = python_word(walk, lines + PYTHON_SIZE_AT);
    code->has_more_lines = size > most;
    code->lines_size = size < most ? (__u32)size : most;
    return python_read(walk, code + 1, code->lines_size, most, lines + PYTHON_BYTES_AT);
}

PYTHON_STEP void python_push(struct python_stack *stack, __u64 id, __u64 address, __s32 position)
{
    struct python_frame *frame = &stack->frames[stack->count++ % PYTHON_MAX_FRAMES];
    frame->id = id;
    frame->address = address;
    frame->position = position;
}

/* A step may add two entries. */
PYTHON_STEP bool python_is_full(const struct python_stack *stack)
{
    return stack->count >= PYTHON_MAX_FRAMES - 1;
}

PYTHON_STEP bool python_has_next(const struct python_walk *walk, const struct python_stack *stack)
{
    return walk->frame && !stack->is_partial && !python_is_full(stack);
}

/* Takes the next frame. Returns the id of its code, or 0 if it has none. */
PYTHON_STEP __u64 python_take_frame(struct python_walk *walk, struct python_stack *stack)
{
    const struct python_layout *layout = &walk->program.layout;
    union python_words *frame = &walk->frame_fields;
    __u64 address = walk->frame;
    (void)python_read(walk, frame, layout->frame.owner + 1, PYTHON_FRAME_BYTES, address);
    walk->frame = PYTHON_FIELD(*frame, words, layout->frame.previous);
    __u8 owner = PYTHON_FIELD(*frame, bytes, layout->frame.owner);
    if (layout->minor >= 12 && owner >= PYTHON_OWNED_BY_INTERPRETER) {
        python_push(stack, 0, address, 0);
        return 0;
    }
    __u64 code = PYTHON_FIELD(*frame, words, layout->frame.code) & ~(__u64)PYTHON_POINTER_TAGS;
    __u64 id = python_identify_code(walk, code);
    if (!id) {
        stack->is_partial = true;
        return 0;
    }
    __u64 offset = PYTHON_FIELD(*frame, words, layout->frame.instruction) - code - layout->code.instructions;
    python_push(stack, id, code, (__s32)(offset / PYTHON_CODE_UNIT));
    if (layout->minor < 12 && PYTHON_FIELD(*frame, bytes, layout->frame.owner)) {
        python_push(stack, 0, walk->c_frame, 0);
        walk->c_frame = python_word(walk, walk->c_frame + PYTHON_EARLIER_C_FRAME_AT);
    }
    return id;
}

#endif
