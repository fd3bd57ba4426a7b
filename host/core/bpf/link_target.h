/*
 * The targets of tracing links on old kernels. Before Linux 5.13 a link does not name its target at all, and
 * before 6.0 nothing tells a function of the kernel from one of a program.
 */
#ifndef BS_LINK_TARGET_H
#define BS_LINK_TARGET_H

#include "core/base/error.h"
#include "core/bpf/attachment.h"

/* Sets `other` and `function` for a program's function, and `target` for the kernel's. Newer kernels need
 * nothing. */
int bs_link_target_complete(int fd, struct bs_attachment *link, struct bs_error *error);

#endif
