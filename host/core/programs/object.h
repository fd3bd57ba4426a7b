/* A BPF object file, loaded and not attached, whose programs run under BPF_PROG_TEST_RUN. */
#ifndef BS_OBJECT_H
#define BS_OBJECT_H

#include <stddef.h>
#include <stdint.h>

#include "core/programs/program.h"

struct bs_object;

struct bs_test_run {
    const void *packet;
    uint32_t packet_size;
    uint32_t repeat;
    uint32_t retval;    /* out: of the last run */
    double nanoseconds; /* out: the kernel's mean for a run, the test loop included */
};

struct bs_object *bs_object_load(const char *path, struct bs_error *error);
int bs_object_program_ids(const struct bs_object *object, bs_ids *ids, struct bs_error *error);
int bs_object_run(const struct bs_object *object, const char *program, struct bs_test_run *run,
                  struct bs_error *error);

void bs_object_free(struct bs_object *object);

/* Runs any program, by its descriptor. */
int bs_test_run(int fd, struct bs_test_run *run, struct bs_error *error);

#endif
