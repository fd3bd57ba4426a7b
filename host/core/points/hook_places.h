/* What decides the cost of another program's hook: where its link leads, and what lies under a uprobe. */
#ifndef BS_HOOK_PLACES_H
#define BS_HOOK_PLACES_H

#include "core/points/hook_trial.h"

struct bs_link_places {
    const char *kind;    /* "uprobe", "kretprobe", "tracepoint", ...; NULL if the kernel does not tell */
    bool is_multi;       /* the functions of such a kprobe link are not given */
    char name[PATH_MAX]; /* of the file, function or tracepoint */
    uint64_t *offsets;   /* in that file or function */
    uint32_t count;
    uint32_t pid; /* to which uprobes are limited; 0 for none, or if the kernel does not tell */
};

/* Kernels tell this from Linux 6.6 on, and of uprobe_multi links from 6.8. The caller frees `offsets`. */
int bs_link_places_read(uint32_t link, struct bs_link_places *places, struct bs_error *error);

/*
 * Stores the kind of the instruction at each offset of a file. `root` is the folder that the path starts
 * from, or NULL for our own. It blocks if the file system does.
 */
int bs_instruction_kinds_read(const char *root, const char *path, const uint64_t *offsets, size_t count,
                              enum bs_instruction_kind *kinds, struct bs_error *error);

#endif
