/* The record in which arguments.bpf.c tells the host of a new program's command line. */
#ifndef BS_BPF_ARGUMENTS_H
#define BS_BPF_ARGUMENTS_H

#include <linux/types.h>

enum {
    ARGUMENT_BYTES = 4096
};

/* It is sent only up to the last of `bytes` that is in use. */
struct arguments_record {
    __u64 time;
    __u32 pid;
    __u32 size;                 /* of all arguments, which may be more than `bytes` has */
    char bytes[ARGUMENT_BYTES]; /* each argument ends in a NUL */
};

#endif
