/* A loaded program that does nothing. What a method reads for it is that method's own cost. */
#ifndef BS_EMPTY_H
#define BS_EMPTY_H

#include <stdint.h>

#include "core/base/error.h"

struct bs_empty {
    struct empty_bpf *skeleton;
    int fd;
    uint32_t id;
};

enum bs_empty_kind {
    BS_EMPTY_PLAIN,
    BS_EMPTY_XDP,
    BS_EMPTY_CALLER, /* of a second function that does nothing */
};

struct bs_empty *bs_empty_load(enum bs_empty_kind kind, struct bs_error *error);

/* Runs it on `cpu` if this thread may run there, and wherever it is otherwise or if `cpu` is -1. */
int bs_empty_run(const struct bs_empty *empty, uint32_t runs, int cpu, struct bs_error *error);

void bs_empty_free(struct bs_empty *empty);

#endif
