/*
 * Finds what a pair of probes costs, by putting the same programs around work of our own that costs nothing.
 *
 * Most of a uprobe's cost is in how the kernel runs the instruction that the probe displaced. So there is a
 * function for each pair of the ways, and no trial meets another's probes. Probes in the kernel are tried on
 * a system call that does nothing.
 */
#ifndef BS_TRIALS_H
#define BS_TRIALS_H

#include <limits.h>

#include "core/points/point_programs.h"

/* In the order of the list in lua/bpfscript/measure/points/overhead.lua. */
enum bs_displaced {
    BS_DISPLACED_EMULATED,
    BS_DISPLACED_NOP,
    BS_DISPLACED_STEPPED,
    BS_DISPLACED_NOTHING, /* a return probe, which can only be the second */
    BS_DISPLACED_KINDS
};

/* A trial is the number of a function, or this. */
enum {
    BS_SYSCALL_TRIAL = BS_DISPLACED_NOTHING * BS_DISPLACED_KINDS
};

/* An instruction of this program, and where a uprobe on it goes. */
struct bs_own_code {
    const char *address;
    char path[PATH_MAX];
    uint64_t offset;
};

struct bs_own_code bs_own_code_at(const char *address);

struct bs_trial_function {
    int trial;
    struct bs_own_code first;
    uint64_t second; /* the offset of its second instruction in the same file */
};

struct bs_trial_function bs_trial_function(enum bs_displaced first, enum bs_displaced second);

/* The number of sched_get_priority_min. */
uint16_t bs_trial_syscall(void);

/*
 * Runs a trial whose sites are attached, and gives what it found `weight`, from 0 to 1, in the overhead of
 * the class. Returns false if the probes were not hit.
 */
bool bs_trial_run(struct bs_point_programs *programs, int trial, uint32_t class, double weight);

#endif
