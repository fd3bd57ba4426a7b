/*
 * One BPF link for many uprobes on a file. Detaching it waits for one grace period, where perf events wait
 * for several each. libbpf has this only from version 1.3.
 */
#ifndef BS_UPROBE_LINK_H
#define BS_UPROBE_LINK_H

#include <stdbool.h>
#include <stdint.h>

/* BPF_TRACE_UPROBE_MULTI, which the program must be loaded for. */
#define BS_UPROBE_LINK_TYPE 48

struct bs_uprobe_link {
    const char *path;
    const uint64_t *offsets, *semaphores, *cookies;
    uint32_t count;
    bool returns;
    int pid; /* 0 for every process */
};

/* Returns a descriptor, or -1 and errno. */
int bs_uprobe_link_create(int program, const struct bs_uprobe_link *link);

bool bs_uprobe_links_work(void);

#endif
