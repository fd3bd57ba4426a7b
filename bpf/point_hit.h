/* What a program on a probe point knows of a hit. */
#ifndef BS_BPF_POINT_HIT_H
#define BS_BPF_POINT_HIT_H

#include <linux/types.h>

struct hit {
    void *program_context;
    __u64 context;       /* as in point_thread */
    __u64 stack_pointer; /* 0 at a tracepoint or a system call */
    __u64 goroutine;
    __u64 function; /* as in point_stack */
    __u32 site;
};

#endif
