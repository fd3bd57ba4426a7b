/*
 * The off-CPU part of a recording. It reads totals and records from the BPF programs, symbolizes the stacks,
 * and builds a wall-time profile through the thread table. docs/off-cpu.md explains the method.
 */
#ifndef BS_WALL_RECORDER_H
#define BS_WALL_RECORDER_H

#include <sys/types.h>

#include "core/recorder/checkpoint.h"
#include "core/recorder/offcpu/probes.h"
#include "core/recorder/offcpu/wall_profile.h"
#include "core/recorder/spans/span_recorder.h"
#include "core/recorder/symbolizers.h"

struct bs_wall_options {
    struct bs_probes_options probes; /* the sizes in it are set from the ceiling on memory */
    uint64_t threshold;
    struct bs_span_options spans; /* if the settings of the probes ask for spans */
    bool timeline;
};

struct bs_wall_recorder;

/* Loads the programs. `share` is in bytes: see memory_parts.h. */
struct bs_wall_recorder *bs_wall_recorder_open(const struct bs_wall_options *options, size_t share,
                                               struct bs_error *error);
void bs_wall_recorder_close(struct bs_wall_recorder *recorder); /* takes NULL */

/* Call it before any of the functions below. The table and the symbolizers stay the caller's. */
int bs_wall_recorder_connect(struct bs_wall_recorder *recorder, struct bs_stack_table *table,
                             const struct bs_symbolizers *symbolizers, struct bs_error *error);

/* Before it is attached, if it was opened for a timeline. That stays the caller's. */
void bs_wall_recorder_set_timeline(struct bs_wall_recorder *recorder, struct bs_timeline_recorder *timeline);

struct bs_probes *bs_wall_recorder_probes(const struct bs_wall_recorder *recorder);

/* Attaches the programs. `held` is the pid of a child whose time counts only from its exec, or 0. */
int bs_wall_recorder_attach(struct bs_wall_recorder *recorder, pid_t held, struct bs_error *error);
void bs_wall_recorder_open_window(struct bs_wall_recorder *recorder, uint64_t now);

/* After the last snapshot, or a failure. It removes all overhead from the machine. */
void bs_wall_recorder_detach(struct bs_wall_recorder *recorder);

/* Call it while the window is open: when the ring has been collected, and at `*due`, which it lowers. */
int bs_wall_recorder_poll(struct bs_wall_recorder *recorder, uint64_t *due, struct bs_error *error);

/*
 * Brings the profile up to the present, and it stays so until the next poll or snapshot. The `last` one
 * closes the window.
 */
int bs_wall_recorder_snapshot(struct bs_wall_recorder *recorder, bool last, struct bs_error *error);
const struct bs_wall_profile *bs_wall_recorder_profile(const struct bs_wall_recorder *recorder);

/* As bs_wall_profile_carry_over. */
void bs_wall_recorder_carry_over(struct bs_wall_recorder *recorder, uint64_t since,
                                 struct bs_table_copy *copy);

/* Sets the counts of what it has missed. */
void bs_wall_recorder_count(const struct bs_wall_recorder *recorder, uint64_t counts[BS_RECORDER_COUNTS]);

#endif
