/* The run counts of all loaded programs at once, by a BPF iterator. It needs Linux 5.19. */
#ifndef BS_RUN_COUNTS_H
#define BS_RUN_COUNTS_H

#include <stdint.h>

#include "core/base/array.h"

struct bs_run_count {
    uint64_t program, runs;
};

struct bs_run_counts {
    struct run_counts_bpf *skeleton;
    BS_ARRAY(struct bs_run_count) latest;
};

struct bs_run_counts *bs_run_counts_open(struct bs_error *error);

/* Fills `latest`. */
int bs_run_counts_read(struct bs_run_counts *counts, struct bs_error *error);

/* Takes NULL. */
void bs_run_counts_close(struct bs_run_counts *counts);

#endif
