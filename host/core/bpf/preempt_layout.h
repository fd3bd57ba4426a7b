/* Finds in the kernel's BTF or symbols what bpf/interrupt_context.h has to know. */
#ifndef BS_PREEMPT_LAYOUT_H
#define BS_PREEMPT_LAYOUT_H

#include "core/base/error.h"
#include "payer.h"

/* BS_UNSUPPORTED if neither tells. */
int bs_preempt_layout_find(struct preempt_layout *layout, struct bs_error *error);

#endif
