/* The kernel's functions and their signatures, from its BTF. */
#ifndef BS_KERNEL_FUNCTIONS_H
#define BS_KERNEL_FUNCTIONS_H

#include "core/base/error.h"
#include "core/symbols/signature.h"

struct bs_kernel_functions;

/* Those of the kernel itself, or of a module if `module` is not NULL. */
struct bs_kernel_functions *bs_kernel_functions_open(const char *module, struct bs_error *error);
void bs_kernel_functions_close(struct bs_kernel_functions *functions);

/* The name of the first function after `*id` that matches `glob`, whose id it stores; or NULL. Start at 0. */
const char *bs_kernel_functions_next(const struct bs_kernel_functions *functions, const char *glob,
                                     uint32_t *id);

/* False if `id` is not a function's. */
bool bs_kernel_functions_signature(const struct bs_kernel_functions *functions, uint32_t id,
                                   struct bs_signature *signature);

#endif
