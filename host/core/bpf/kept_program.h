/*
 * Keeps the instructions of one of our programs as libbpf has relocated them. Loading it again then needs no
 * parse of the kernel's BTF, and nothing stays in the kernel meanwhile. It must have no maps and no calls.
 */
#ifndef BS_KEPT_PROGRAM_H
#define BS_KEPT_PROGRAM_H

#include <bpf/libbpf.h>
#include <stdint.h>

enum {
    BS_MAX_KEPT_INSTRUCTIONS = 1024
};

struct bs_kept_program {
    struct bpf_insn code[BS_MAX_KEPT_INSTRUCTIONS];
    size_t length; /* 0 until one is kept */
    enum bpf_prog_type type;
    enum bpf_attach_type attach_type;
    uint32_t target;
    char name[BPF_OBJ_NAME_LEN];
};

/* `target` is the id of the kernel's function that a tracing program is for, or 0. */
void bs_program_keep(struct bs_kept_program *kept, const struct bpf_program *loaded, uint32_t target);

/* Returns a descriptor, or a negative error number. */
int bs_kept_program_load(const struct bs_kept_program *kept);

#endif
