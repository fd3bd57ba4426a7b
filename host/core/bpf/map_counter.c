#include "core/bpf/map_counter.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>

#include "core/bpf/task_iterator.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"
#include "map_counts.skel.h"

enum {
    COUNTS_A_READ = 512
};

struct bs_map_counter {
    struct bpf_link *link;
    bs_map_counts counts;
};

/* The link keeps its program loaded. Returns NULL and sets errno on failure. */
static struct bpf_link *attach(bool can_sum)
{
    struct map_counts_bpf *skeleton = map_counts_bpf__open();
    if (!skeleton)
        return NULL;
    struct bpf_program *summed = skeleton->progs.bpfscript_maps;
    struct bpf_program *unsummed = skeleton->progs.bpfscript_maps_unsummed;
    bpf_program__set_autoload(can_sum ? unsummed : summed, false);
    struct bpf_link *link = NULL;
    if (map_counts_bpf__load(skeleton) == 0)
        link = bpf_program__attach_iter(can_sum ? summed : unsummed, NULL);
    int code = errno;
    map_counts_bpf__destroy(skeleton);
    errno = code;
    return link;
}

struct bs_map_counter *bs_map_counter_open(struct bs_error *error)
{
    struct bs_map_counter *counter = calloc(1, sizeof(*counter));
    /* Each attempt parses the kernel's BTF. */
    static _Thread_local bool cannot_sum;
    if (counter && !cannot_sum) {
        counter->link = attach(true);
        cannot_sum = !counter->link && (errno == EACCES || errno == EINVAL);
    }
    if (counter && cannot_sum)
        counter->link = attach(false);
    if (counter && counter->link)
        return counter;
    bs_fail_load(error, errno, BS_NEEDS_TRACING, "the program that counts the entries of maps");
    free(counter);
    return NULL;
}

static int read_counts(int iterator, bs_map_counts *counts, struct bs_error *error)
{
    struct map_count batch[COUNTS_A_READ];
    ssize_t size;
    while ((size = bs_task_iterator_read(iterator, batch, sizeof(batch))) > 0) {
        for (size_t i = 0; i < size / sizeof(batch[0]); i++) {
            struct map_count *slot = BS_PUSH(counts, error);
            if (!slot)
                return -1;
            *slot = batch[i];
        }
    }
    return size < 0 ? bs_fail_errno(error, errno, "cannot count the entries of maps") : 0;
}

const bs_map_counts *bs_map_counter_read(struct bs_map_counter *counter, struct bs_error *error)
{
    int iterator = bpf_iter_create(bpf_link__fd(counter->link));
    if (iterator < 0) {
        bs_fail_kernel(error, iterator, BS_NEEDS_TRACING, "cannot count the entries of maps");
        return NULL;
    }
    counter->counts.count = 0;
    int result = read_counts(iterator, &counter->counts, error);
    bs_close(&iterator);
    return result < 0 ? NULL : &counter->counts;
}

void bs_map_counter_free(struct bs_map_counter *counter)
{
    bpf_link__destroy(counter->link);
    free(counter->counts.items);
    free(counter);
}
