#include "core/bpf/program_copy.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <stdlib.h>

#include "core/bpf/program.h"

static bool refers_to_function(const struct bpf_insn *instruction)
{
    return (instruction->code == (BPF_JMP | BPF_CALL) && instruction->src_reg == BPF_PSEUDO_CALL) ||
           (instruction->code == (BPF_LD | BPF_IMM | BPF_DW) && instruction->src_reg == BPF_PSEUDO_FUNC);
}

static int compare_starts(const void *left, const void *right)
{
    return (int)((const struct bpf_func_info *)left)->insn_off -
           (int)((const struct bpf_func_info *)right)->insn_off;
}

/* Returns their number. */
static uint32_t list_functions(const struct bpf_program *model, uint32_t type,
                               struct bpf_func_info functions[BS_MAX_PROGRAM_FUNCTIONS])
{
    const struct bpf_insn *instructions = bpf_program__insns(model);
    uint32_t count = 1;
    functions[0] = (struct bpf_func_info){0, type};
    for (size_t i = 0; i < bpf_program__insn_cnt(model) && count < BS_MAX_PROGRAM_FUNCTIONS; i++) {
        struct bpf_func_info callee = {(uint32_t)(i + 1 + instructions[i].imm), type};
        if (!refers_to_function(&instructions[i]) ||
            bsearch(&callee, functions, count, sizeof(callee), compare_starts))
            continue;
        functions[count++] = callee;
        qsort(functions, count, sizeof(callee), compare_starts);
    }
    return count;
}

/* Returns the id of a static function's type, or a negative error number. */
static int describe_function(struct btf *btf, const char *name)
{
    int type = btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED);
    type = type < 0 ? type : btf__add_func_proto(btf, type);
    type = type < 0 ? type : btf__add_func(btf, name, BTF_FUNC_STATIC, type);
    int loaded = type < 0 ? type : btf__load_into_kernel(btf);
    return loaded < 0 ? loaded : type;
}

/*
 * The kernel takes a callback of bpf_loop only with a type for each function. libbpf before 1.6 does not give
 * out its own list, so each is declared static, which makes the verifier ignore its parameters' types.
 */
int bs_program_load_copy(const struct bpf_program *model, enum bpf_attach_type type, uint32_t function)
{
    struct btf *btf = btf__new_empty();
    int result = btf ? describe_function(btf, bpf_program__name(model)) : -ENOMEM;
    if (result >= 0) {
        struct bpf_func_info functions[BS_MAX_PROGRAM_FUNCTIONS];
        LIBBPF_OPTS(bpf_prog_load_opts, options, .attach_btf_id = function, .expected_attach_type = type,
                    .prog_btf_fd = (uint32_t)btf__fd(btf), .func_info = functions,
                    .func_info_cnt = list_functions(model, (uint32_t)result, functions),
                    .func_info_rec_size = sizeof(*functions));
        result = bpf_prog_load(BPF_PROG_TYPE_TRACING, bpf_program__name(model), "GPL",
                               bpf_program__insns(model), bpf_program__insn_cnt(model), &options);
    }
    btf__free(btf);
    return result;
}
