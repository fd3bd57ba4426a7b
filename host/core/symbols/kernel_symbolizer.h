/*
 * Kernel stacks: from the addresses that the kernel's unwinder gives to symbolized frames, BPF programs'
 * included. Times are those of bs_kernel_now. A session drains and forgets through bs_kernel_symbolizer_bpf.
 */
#ifndef BS_KERNEL_SYMBOLIZER_H
#define BS_KERNEL_SYMBOLIZER_H

#include <stddef.h>

#include "core/perf/raw_stack.h"
#include "core/symbols/bpf_code.h"

/* A deeper stack keeps its innermost frames. */
#define BS_MAX_KERNEL_FRAMES 256

struct bs_kernel_symbolizer;

/* Innermost first; it holds until the next call. A caller's address lies inside its call instruction. */
struct bs_kernel_frames {
    const struct bs_frame *items;
    size_t count;
};

struct bs_kernel_symbolizer *bs_kernel_symbolizer_open(struct bs_error *error);
void bs_kernel_symbolizer_close(struct bs_kernel_symbolizer *symbolizer); /* takes NULL */

struct bs_bpf_code *bs_kernel_symbolizer_bpf(const struct bs_kernel_symbolizer *symbolizer);

/* Reads the kernel's symbols, which takes some 70 ms, now rather than at the first walk. */
int bs_kernel_symbolizer_prepare(struct bs_kernel_symbolizer *symbolizer, struct bs_error *error);

/* Whether the symbols were read and the kernel hid their addresses. Frames then have no name. */
bool bs_kernel_symbolizer_hidden(const struct bs_kernel_symbolizer *symbolizer);

/* Fails only for want of memory. */
int bs_kernel_symbolizer_walk(struct bs_kernel_symbolizer *symbolizer, const struct bs_kernel_stack *stack,
                              struct bs_kernel_frames *frames, struct bs_error *error);

/* Whether an interrupt came in at this frame, so that the frames outside it did not call those inside. */
bool bs_frame_is_interrupt(const struct bs_frame *frame);

/* Whether it is the function that runs the pending softirqs. */
bool bs_frame_is_softirq(const struct bs_frame *frame);

#endif
