/*
 * User-space stacks: from a thread's registers and the top of its stack to symbolized frames.
 *
 * A bs_symbolizer follows the address spaces of processes over time, so that a stack is symbolized by the
 * mappings of the moment at which it was taken. Times are those of bs_kernel_now, and ids are those of our
 * own PID namespace. A session:
 *
 *   1. calls bs_symbolizer_open and bs_symbolizer_follow before it starts to take stacks;
 *   2. calls bs_symbolizer_drain as soon as bs_symbolizer_descriptor is readable, to open new files;
 *   3. passes each stack to bs_symbolizer_unwind or bs_symbolizer_unwind_asleep;
 *   4. calls bs_symbolizer_forget after each round, which keeps memory flat.
 *
 * What a measured process can block is read in reader processes, so no call waits for long on one that is
 * stuck.
 */
#ifndef BS_SYMBOLIZER_H
#define BS_SYMBOLIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/base/error.h"
#include "core/perf/raw_stack.h"
#include "core/symbols/frame.h"
#include "core/symbols/images.h"
#include "core/symbols/late_names.h"
#include "core/unwind/runtime_lock.h"
#include "core/unwind/truncation.h"
#include "core/unwind/unwind_notes.h"

struct bs_symbolizer;

struct bs_symbolizer_options {
    const char *symfs; /* a folder that stands for / in the search for binaries and debug files, or NULL */
    struct bs_image_options images;
};

/*
 * Innermost first. It holds, with all that it points to, until the next call on the same bs_symbolizer. A
 * stack that was cut short has the marker "[truncated]" last. A caller's address lies inside its call
 * instruction.
 */
struct bs_user_frames {
    const struct bs_frame *items;
    size_t count;
    bool wants_more_stack; /* it was cut short where the copy ends */
    bool lacks_python;     /* its process runs CPython, but BPF has added no frames */
};

struct bs_symbolizer *bs_symbolizer_open(const struct bs_symbolizer_options *options, struct bs_error *error);
void bs_symbolizer_close(struct bs_symbolizer *symbolizer); /* takes NULL */

/*
 * Follows a process and its descendants to come; BS_EVERY_PROCESS suits CPUs and cgroups. Call it once for
 * each target. A process that has gone is no error. Any other process is followed from its first stack on.
 */
#define BS_EVERY_PROCESS (-1)
int bs_symbolizer_follow(struct bs_symbolizer *symbolizer, pid_t pid, struct bs_error *error);

/* It is enabled when opened. A session that stops disables it, so that the machine pays nothing. */
int bs_symbolizer_enable(struct bs_symbolizer *symbolizer, bool enabled, struct bs_error *error);

/* For poll(2). It stays the same from open to close. */
int bs_symbolizer_descriptor(const struct bs_symbolizer *symbolizer);
int bs_symbolizer_drain(struct bs_symbolizer *symbolizer, struct bs_error *error);

/* The caller will bring no more stacks that were taken before `time`. */
void bs_symbolizer_forget(struct bs_symbolizer *symbolizer, uint64_t time);

/* Keeps the images of a process and of its known ancestors, until bs_images_forget. */
int bs_symbolizer_keep_images(struct bs_symbolizer *symbolizer, pid_t pid, struct bs_error *error);
struct bs_images *bs_symbolizer_images(struct bs_symbolizer *symbolizer);

/* The process runs our own code until its next exec. */
int bs_symbolizer_hold(struct bs_symbolizer *symbolizer, pid_t pid, struct bs_error *error);

/* How many images or command lines found no room. */
uint64_t bs_symbolizer_dropped_images(const struct bs_symbolizer *symbolizer);

/* How many records of mappings, forks and exits the kernel had to drop. */
uint64_t bs_symbolizer_lost(const struct bs_symbolizer *symbolizer);

/* How many stacks went without names or frames because a process, a file or a server had not answered yet. */
uint64_t bs_symbolizer_unanswered(const struct bs_symbolizer *symbolizer);

const struct bs_unwind_notes *bs_symbolizer_notes(const struct bs_symbolizer *symbolizer);

void bs_symbolizer_note(struct bs_symbolizer *symbolizer, const char *sentence);
struct bs_python_programs *bs_symbolizer_python(struct bs_symbolizer *symbolizer);

/* How many stacks were cut short, by cause. */
void bs_symbolizer_count_truncated(const struct bs_symbolizer *symbolizer, uint64_t counts[BS_TRUNCATIONS]);

/* As in late_names.h. */
int bs_symbolizer_copy_late_names(struct bs_symbolizer *symbolizer, bs_late_names *names,
                                  struct bs_error *error);
void bs_symbolizer_forget_late_names(struct bs_symbolizer *symbolizer);

/* Drains first if it has to. Fails only for want of memory: what cannot be read costs symbols or frames. */
int bs_symbolizer_unwind(struct bs_symbolizer *symbolizer, const struct bs_user_stack *stack,
                         struct bs_user_frames *frames, struct bs_error *error);

/*
 * The same for a thread that may still be asleep where the copy was taken. If it is, a stack that goes on
 * past the copy is read from the thread's memory, without stopping it.
 */
int bs_symbolizer_unwind_asleep(struct bs_symbolizer *symbolizer, const struct bs_user_stack *stack,
                                pid_t tid, struct bs_user_frames *frames, struct bs_error *error);

/* The lock of the stack that has just been unwound, which must have asked for it; or NULL. */
const struct bs_runtime_lock *bs_symbolizer_lock(const struct bs_symbolizer *symbolizer);

/* The variable at an address of a process whose stack of that time has just been unwound. It holds like a
 * frame. */
struct bs_variable bs_symbolizer_variable(struct bs_symbolizer *symbolizer, pid_t pid, uint64_t address,
                                          uint64_t time);

#endif
