/*
 * Lets BPF add parts to on-CPU samples. A filter does that for the samples that it keeps. Events that have no
 * filter get one that keeps everything, when a stack first needs it.
 */
#ifndef BS_SAMPLE_EXTENSION_H
#define BS_SAMPLE_EXTENSION_H

#include "core/recorder/sample_filter.h"
#include "core/recorder/sample_queue.h"
#include "core/symbols/kernel_symbolizer.h"

/* A zeroed value with a queue is off. */
struct bs_sample_extension {
    struct bs_sample_queue *queue;
    const struct bpf_object *object; /* which includes bpf/sample_pages.h; NULL while it is off */
    struct bs_sample_filter *filter; /* its own, or NULL */
    uint32_t checked_program;        /* the highest id that has been looked at */
    uint64_t samples, bpf_calls;     /* that it has been shown, and those of them in others' calls of bpf() */
    bool has_tried;
    const char *obstacle; /* why it is off, for a note; or NULL */
};

/* For events that have a filter from this object. */
int bs_sample_extension_use(struct bs_sample_extension *extension, const struct bpf_object *object,
                            struct bs_error *error);

/* For events on whole CPUs or cgroups that have none. It tries once, and a failure costs only frames. */
void bs_sample_extension_start(struct bs_sample_extension *extension, struct stack_copying copying);

/* Show it the kernel's frames of each sample that is not idle. */
void bs_sample_extension_watch(struct bs_sample_extension *extension, pid_t pid,
                               const struct bs_kernel_frames *kernel);

/* Call it now and then. It takes its own filter off again if that would cost samples. */
void bs_sample_extension_check(struct bs_sample_extension *extension);

/* For a runtime's program: the map `sample_outlets` of bpf/sample_parts.h, or -1 while it is off. */
int bs_sample_extension_outlets(const struct bs_sample_extension *extension);

/* Runs that program for each sample from now on. */
int bs_sample_extension_chain(const struct bs_sample_extension *extension, int program,
                              struct bs_error *error);

void bs_sample_extension_close(struct bs_sample_extension *extension);

#endif
