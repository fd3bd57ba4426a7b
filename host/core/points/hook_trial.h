/*
 * Finds what a kind of hook costs, by putting empty programs on a hook of that kind which nobody else uses,
 * and timing work of our own that hits it.
 */
#ifndef BS_HOOK_TRIAL_H
#define BS_HOOK_TRIAL_H

#include "core/bpf/statistics.h"
#include "core/points/point_links.h"
#include "core/points/trials.h"

/* What a uprobe can lie on. Newer kernels have faster ways for each of x86's long nops. */
enum bs_instruction_kind {
    BS_INSTRUCTION_EMULATED,
    BS_INSTRUCTION_STEPPED,
    BS_INSTRUCTION_NOP,
    BS_INSTRUCTION_LONG_NOP,
    BS_INSTRUCTION_NOP5,
    BS_INSTRUCTION_NOP10,
    BS_INSTRUCTION_KINDS
};

/* The work that a trial times. A value below these calls a function that begins with that kind of
 * instruction. */
enum bs_trial_work {
    BS_WORK_TEST_RUN = BS_INSTRUCTION_KINDS, /* hits the tracepoint bpf_test_finish */
    BS_WORK_REFUSED_TEST_RUN,                /* does much the same, but does not hit it */
    BS_WORK_TARGET_RUN,                      /* runs the program that trampolines are put on */
    BS_WORK_TWIN_RUN,                        /* runs another like it */
    BS_WORK_SCHED_GET_PRIORITY_MAX,
    BS_WORK_GETEGID,
    BS_WORK_GETGID,
    BS_WORK_GETUID,
};

enum bs_trial_link {
    BS_TRIAL_PERF_EVENT,
    BS_TRIAL_MULTI, /* of a uprobe or a kprobe */
    BS_TRIAL_RAW_TRACEPOINT,
    BS_TRIAL_TRAMPOLINE, /* on a program of ours, since not every kernel can put one on its own functions */
};

struct bs_hook_trial;

struct bs_hook_trial *bs_hook_trial_open(struct bs_error *error);

/* Waits until the kernel has detached the programs. */
void bs_hook_trial_close(struct bs_hook_trial *trial);

struct bs_own_code bs_hook_trial_instruction(enum bs_instruction_kind kind);

/* Attaches one more empty program. A uprobe is put only in this process. */
int bs_hook_trial_attach(struct bs_hook_trial *trial, const struct bs_point_place *place,
                         enum bs_trial_link link, struct bs_error *error);

/* Does the work `count` times. Returns the nanoseconds that this took, or -1. */
int64_t bs_hook_trial_time(struct bs_hook_trial *trial, int work, uint32_t count, struct bs_error *error);

/* Of the attached programs together. They count only while run statistics are on. */
int bs_hook_trial_statistics(const struct bs_hook_trial *trial, struct bs_statistics *sum,
                             struct bs_error *error);

#endif
