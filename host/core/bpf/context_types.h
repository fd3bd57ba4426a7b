/* Finds the BTF that describes the context of a test run. Each gives the BTF, and the context's id in it. */
#ifndef BS_CONTEXT_TYPES_H
#define BS_CONTEXT_TYPES_H

#include <stdint.h>

#include "core/base/error.h"

struct btf;

/* The kernel's struct of that name. */
struct btf *bs_context_types_of_kernel(const char *name, uint32_t *type, struct bs_error *error);

/* What a loaded program's parameter points to. */
struct btf *bs_context_types_of_program(uint32_t id, uint32_t *type, struct bs_error *error);

void bs_context_types_free(struct btf *btf);

#endif
