/* What the programs on probe points share with the host. docs/architecture.md explains the terms. */
#ifndef BS_BPF_POINTS_H
#define BS_BPF_POINTS_H

#include <linux/types.h>
#include <stdbool.h>

#include "span_state.h"

enum {
    POINT_MAX_STEPS = 40,
    POINT_MAX_ARGUMENTS = 12,
    POINT_MAX_TEXTS = 6,
    POINT_MAX_KEYS = 6,
    POINT_MAX_FIELDS = 16,
    POINT_MAX_EVENTS = 8,
    POINT_METERS = POINT_MAX_EVENTS + 1, /* meter 0 is the clock, and meter N is the Nth perf event */
    POINT_TEXT_BYTES = 256,
    POINT_SYSCALLS = 1024,
    POINT_MAX_CPUS = 8192,
    POINT_MAX_CLASSES = 16,
    POINT_NONE = 0xff, /* for a step */
};

/* In the order of the list in lua/bpfscript/measure/points/plan.lua, as are the two enums below. */
enum point_op {
    OP_CONSTANT,
    OP_ARGUMENT,
    OP_PID,
    OP_TID,
    OP_UID,
    OP_CPU,
    OP_CGROUP,
    OP_TARGET_CGROUP, /* the innermost of the session's cgroups that the thread is in */
    OP_COMM,
    OP_CMDLINE,
    OP_DURATION,
    OP_STR,
    OP_FILE,
    OP_LOAD,
    OP_TO_SIGNED,
    OP_TO_UNSIGNED,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_MOD,
    OP_SDIV,
    OP_SMOD,
    OP_BAND,
    OP_BOR,
    OP_BXOR,
    OP_SHL,
    OP_SHR,
    OP_SAR,
    OP_EQ,
    OP_NE,
    OP_LT,
    OP_LE,
    OP_SLT,
    OP_SLE,
    OP_AND,
    OP_OR,
    OP_MAX,
    POINT_OPS
};

/* Offsets are from the registers, the tracepoint's record, or the arguments of an fentry program. */
enum point_source {
    FROM_NOWHERE,
    FROM_CONSTANT,
    FROM_CONTEXT,
    FROM_MEMORY,      /* at the word at `offset`, plus `scale` times the word at `index`, plus `value` */
    FROM_INLINE_TEXT, /* of `value` bytes */
    FROM_DYNAMIC_TEXT,
    FROM_RELATIVE_TEXT,
    FROM_EXECUTED_PATH, /* at the end of an execve: the argument was the address of its path */
    POINT_SOURCES
};

/* What a call's beginning and its end have in common. */
enum point_pairing {
    BY_NOTHING, /* the point has no end */
    BY_THREAD,
    BY_STACK,
    BY_GOROUTINE,
    POINT_PAIRINGS
};

enum point_outcome {
    INSTANT,
    ENDED,
    ENDED_ELSEWHERE, /* in another thread */
    UNFINISHED,
    UNDER_WAY, /* when a trace stopped */
};

/* A text's value is its hash. */
struct point_step {
    __u8 op;
    __u8 a, b; /* earlier steps */
    __u8 text; /* where it puts its text, if it has one */
    bool at_end;
    bool can_retry; /* it reads memory through a pointer, or uses a step that does */
    __u64 constant;
};

struct point_argument {
    __u8 from, size, scale;
    bool is_signed;
    __u16 offset, index;
    __u64 value;
};

struct point_site {
    __u32 point;
    __u8 pairing;
    __u8 class; /* calls of one class have the same overhead */
    bool is_end;
    bool is_whole;        /* the function is this one instruction, so a call ends as soon as it has begun */
    bool repeats;         /* a second hit is the same call */
    bool is_trial;        /* it is in the host, and serves to find that overhead */
    bool is_eager;        /* a trace sends the call from here, unless memory could not be read yet */
    bool is_about_others; /* a hit is no work of the thread that is on the CPU */
    bool is_in_kernel,
        renews_stack; /* in a trace: it has a kernel stack; at an end, its stack is the call's */
    __s32 stack_offset;
    struct point_argument arguments[POINT_MAX_ARGUMENTS];
};

struct point_stream_settings {
    __u32 ring_bytes; /* 0 where calls are summed */
    __u32 wakeup_bytes;
    bool has_stacks;
    __u8 field_count, fields[POINT_MAX_FIELDS]; /* steps */
};

struct point_span_settings {
    bool are_recorded; /* calls are the spans of an off-CPU recording, and `value` is their label */
    bool nest;         /* those that are paired by thread */
    __u64 slower;
};

struct point_settings {
    __u8 step_count, event_count, key_count, text_count;
    __u8 where, value, keys[POINT_MAX_KEYS]; /* steps */
    bool has_histograms;
    bool measures_host; /* our own process is a target by its id */
    bool some_cpus;
    struct point_stream_settings stream;
    __u16 trial_syscall;
    struct point_span_settings spans;
    __u32 trial_sites[2];                   /* of that system call: where it is entered, and where it exits */
    __u32 syscall_sites[2][POINT_SYSCALLS]; /* likewise. 0 is no site */
    __u64 cpus[POINT_MAX_CPUS / 64];
    struct point_step steps[POINT_MAX_STEPS];
};

struct point_overhead {
    __u64 inside[POINT_METERS]; /* between a call's two readings */
    __u64 whole[POINT_METERS];  /* of both its probes, as the call around it sees it */
};

struct point_losses {
    __u64 skipped;    /* hits that interrupted one of our programs, or for which there was no memory */
    __u64 undecided;  /* hits whose `where` is unknown */
    __u64 unbucketed; /* values that a histogram had no room for */
};

struct point_sending {
    __u64 sent, lost;
    __u64 cut_short; /* calls whose `where` waited for an end when the trace stopped */
    __u64 stacks;    /* that have been kept */
};

struct point_state {
    bool is_active, is_calibrating;
    __u32 host; /* its process id, as the kernel has it */
    __u64 host_memory;
    struct point_losses losses;
    struct point_overhead overheads[POINT_MAX_CLASSES];
    struct {
        __u64 count, began[POINT_METERS], inside[POINT_METERS];
    } trial; /* the latest */
};

struct point_text {
    __u64 words[POINT_TEXT_BYTES / sizeof(__u64)]; /* zeros follow the text */
};

struct point_call_key {
    __u64 owner, position, point;
};

/* Only a trace fills it. */
struct point_origin {
    __u32 pid, tid;
    char comm[16];
    __u64 stack; /* the key under which its stack is kept, or 0 if the sender has that */
};

/* A call that has begun. In the map, only the texts that are in use follow it. */
struct point_call {
    __u64 task, memory; /* the addresses of its thread and of that thread's mm_struct */
    __u64 unknown;      /* a bit for each step */
    struct span_start span;
    __u32 point, cpu;
    __u8 class;
    bool is_trial;
    __u64 started[POINT_METERS], spent[POINT_METERS]; /* the thread's meters and overhead at its beginning */
    struct point_origin origin;
    __u64 values[POINT_MAX_STEPS];
    struct point_text texts[POINT_MAX_TEXTS];
};

/* Only the keys that are in use are in the map. */
struct point_cell_key {
    __u32 point;
    __u16 place;  /* the CPU; in a histogram, the bucket */
    __u8 meter;   /* in a histogram, where the value is POINT_METERS */
    __u8 unknown; /* a bit for each key, or POINT_OTHER */
    __u64 keys[POINT_MAX_KEYS];
};

/* The cell that takes a point's calls when there is no room for their own. */
#define POINT_OTHER 0x80

/* Sums wrap around, and a cost can be below zero. */
struct point_sums {
    __u64 runs;
    __u64 unfinished; /* those of them whose end was not seen */
    __u64 moved;      /* those that ended in another thread, and so have no reading but the clock's */
    __u64 valued, value;
    __u64 costs[POINT_METERS], overheads[POINT_METERS];
};

/* Only the texts that are in use are in the map. */
struct point_cell {
    struct point_sums sums;
    struct point_text texts[POINT_MAX_TEXTS];
};

static inline __u64 point_text_hash(const struct point_text *text)
{
    __u64 hash = 0x9e3779b97f4a7c15ULL;
    for (unsigned word = 0; word < POINT_TEXT_BYTES / sizeof(__u64) && text->words[word]; word++) {
        hash = (hash ^ text->words[word]) * 0xd6e8feb86659fd93ULL;
        hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
        hash ^= hash >> 32;
    }
    return hash;
}

#endif
