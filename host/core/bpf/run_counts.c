#include "core/bpf/run_counts.h"

#include <errno.h>
#include <stdlib.h>

#include "core/bpf/task_iterator.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"
#include "run_counts.skel.h"

enum {
    BATCH = 512
};

struct bs_run_counts *bs_run_counts_open(struct bs_error *error)
{
    struct bs_run_counts *counts = calloc(1, sizeof(*counts));
    if (!counts) {
        bs_fail_memory(error);
        return NULL;
    }
    counts->skeleton = run_counts_bpf__open();
    int result = counts->skeleton ? libbpf_num_possible_cpus() : -errno;
    if (result > 0) {
        counts->skeleton->rodata->cpu_count = result;
        result = run_counts_bpf__load(counts->skeleton);
    }
    if (result == 0)
        return counts;
    bs_fail_load(error, result, BS_NEEDS_TRACING, "the program that reads all run counts");
    bs_run_counts_close(counts);
    return NULL;
}

static int read_walk(struct bs_run_counts *counts, int walk, struct bs_error *error)
{
    struct bs_run_count batch[BATCH];
    ssize_t length;
    while ((length = bs_task_iterator_read(walk, batch, sizeof(batch))) > 0) {
        for (size_t i = 0; i < (size_t)length / sizeof(batch[0]); i++) {
            struct bs_run_count *count = BS_PUSH(&counts->latest, error);
            if (!count)
                return -1;
            *count = batch[i];
        }
    }
    return length < 0 ? bs_fail_errno(error, errno, "cannot read run counts") : 0;
}

int bs_run_counts_read(struct bs_run_counts *counts, struct bs_error *error)
{
    counts->latest.count = 0;
    int walk = bs_task_iterator_open(bpf_program__fd(counts->skeleton->progs.bpfscript_runs), 0);
    int result =
        walk < 0 ? bs_fail_errno(error, errno, "cannot read run counts") : read_walk(counts, walk, error);
    bs_close(&walk);
    return result;
}

void bs_run_counts_close(struct bs_run_counts *counts)
{
    if (!counts)
        return;
    run_counts_bpf__destroy(counts->skeleton);
    free(counts->latest.items);
    free(counts);
}
