/* Loads a tracing program again for another kernel function, from instructions that libbpf has relocated. */
#ifndef BS_PROGRAM_COPY_H
#define BS_PROGRAM_COPY_H

#include <bpf/libbpf.h>
#include <stdint.h>

/* Returns a descriptor, or a negative error number. `function` is an id in the kernel's BTF. */
int bs_program_load_copy(const struct bpf_program *model, enum bpf_attach_type type, uint32_t function);

#endif
