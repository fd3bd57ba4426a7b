/* What map_counts.bpf.c writes for each map whose entries the kernel counts. */
#ifndef BS_BPF_MAP_COUNTS_H
#define BS_BPF_MAP_COUNTS_H

#include <linux/types.h>

struct map_count {
    __u32 id;
    __u32 entries; /* of a ring buffer, the unread bytes */
};

#endif
