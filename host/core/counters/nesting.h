/* Samples of which BPF programs are running inside which others. */
#ifndef BS_NESTING_H
#define BS_NESTING_H

#include <stdint.h>

#include "core/base/array.h"

struct bs_nesting;

/* The program of each run on one stack, the outermost first. */
struct bs_nested_runs {
    uint32_t count;
    uint32_t programs[8];
};

typedef BS_ARRAY(struct bs_nested_runs) bs_nesting_samples;

/* Samples each online CPU `frequency` times a second, from now on. */
struct bs_nesting *bs_nesting_open(double frequency, struct bs_error *error);
void bs_nesting_free(struct bs_nesting *nesting);

/* The samples that fell in a program since the last call. They hold until the next. */
const bs_nesting_samples *bs_nesting_take(struct bs_nesting *nesting, struct bs_error *error);

#endif
