/* What the programs that read CPython's frames share with the host. docs/runtimes.md explains the method. */
#ifndef BS_BPF_PYTHON_H
#define BS_BPF_PYTHON_H

#include <linux/types.h>
#include <stdbool.h>

enum {
    PYTHON_MAX_FRAMES = 256,
    PYTHON_MAX_STATES = 8192, /* how many interpreters and thread states one search goes through */
    PYTHON_FRAME_BYTES = 128, /* the fields that we read of a frame lie within these, */
    PYTHON_CODE_BYTES = 144,  /* and those of a code object within these */
    PYTHON_NAME_BYTES = 256,
    PYTHON_FILE_BYTES = 512,
    PYTHON_SENT_LINES_BYTES = 6144, /* the host reads a longer table itself */
    PYTHON_LINES_BYTES = 1 << 20,
    PYTHON_MAX_PROGRAMS = 2048,
    PYTHON_GIL_BYTES = 208,
};

/* The offsets that differ between versions. */
struct python_layout {
    __u32 minor;
    struct {
        __u32 interpreters;
        __u32 gil; /* in 3.11, which has only one */
    } runtime;
    struct {
        __u32 next, states, gil;
    } interpreter;
    struct {
        __u32 next, interpreter, native_id;
        __u32 frame; /* before 3.13 it points to a _PyCFrame, which has the frame at `c_frame` */
        __u32 c_frame;
    } state;
    struct {
        __u32 previous, code, instruction;
        __u32 owner; /* in 3.11, of `is_entry` */
    } frame;
    struct {
        __u32 first_line, file, name, lines, instructions;
    } code;
    struct {
        __u32 ascii, compact; /* where the characters begin */
    } text;
};

/* These change at an exec, and not at a fork. So a child has its parent's entry from its first moment. */
struct python_program_key {
    __u64 start_code, end_code, start_stack;
};

struct python_program {
    __u64 runtime; /* the address of _PyRuntime */
    struct python_layout layout;
};

/*
 * A call of a Python function, or else the end of the calls that one native frame of the interpreter runs.
 * Then `id` is 0, and `address` lies in that native frame.
 */
struct python_frame {
    __u64 id;       /* of the code object's contents, since its address can be used again */
    __u64 address;  /* of the code object */
    __s32 position; /* in code units; negative before the first */
};

/* It is sent only up to its last frame. */
struct python_stack {
    __u64 gil;            /* its address, or 0 */
    __u32 thread, holder; /* ids in the process's own PID namespace. The GIL's holder may be 0 */
    __u32 count;
    bool is_partial;                               /* some memory could not be read, or was not a frame */
    struct python_frame frames[PYTHON_MAX_FRAMES]; /* innermost first */
};

struct python_text {
    __u32 size;  /* in bytes */
    __u32 width; /* of a character */
};

/*
 * What a code object says. The start of its co_linetable follows. It is sent when its id is first seen, since
 * the object may be gone soon after.
 */
struct python_code {
    __u64 id;
    __s32 first_line;
    __u32 lines_size;
    bool has_more_lines;
    struct python_text name, file;
    __u8 name_bytes[PYTHON_NAME_BYTES], file_bytes[PYTHON_FILE_BYTES]; /* the ends of longer ones */
};

#endif
