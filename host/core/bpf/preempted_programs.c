#include "core/bpf/preempted_programs.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "core/bpf/statistics.h"
#include "core/system/features.h"
#include "core/system/kernel_error.h"
#include "preemption.h"

/* The BTF ids of the kernel's functions. They are negative if it lacks them, and 0 until it was asked. */
static _Atomic int disable_id, enable_id;

static int find_functions(void)
{
    if (enable_id)
        return 0;
    struct btf *btf = btf__load_vmlinux_btf();
    /* Without BTF, loading fails with a better explanation. */
    if (!btf)
        return bs_is_shortage(errno) ? -errno : 0;
    disable_id = btf__find_by_name_kind(btf, "bpf_preempt_disable", BTF_KIND_FUNC);
    enable_id = btf__find_by_name_kind(btf, "bpf_preempt_enable", BTF_KIND_FUNC);
    btf__free(btf);
    return 0;
}

static void replace_placeholders(struct bpf_program *program)
{
    /* In place, since bpf_program__set_insns is meant for a later stage of loading. */
    struct bpf_insn *code = (struct bpf_insn *)bpf_program__insns(program);
    for (size_t i = 0; i < bpf_program__insn_cnt(program); i++) {
        bool disables = code[i].imm == PLACEHOLDER_DISABLE, enables = code[i].imm == PLACEHOLDER_ENABLE;
        if (code[i].code == (BPF_ALU64 | BPF_MOV | BPF_K) && (disables || enables))
            code[i] = (struct bpf_insn){.code = BPF_JMP | BPF_CALL,
                                        .src_reg = BPF_PSEUDO_KFUNC_CALL,
                                        .imm = disables ? disable_id : enable_id};
    }
}

int bs_preemption_link(struct bpf_object *object)
{
    if (!bs_kernel_preempts_tracepoints())
        return 0;
    int result = find_functions();
    if (result < 0 || disable_id <= 0 || enable_id <= 0)
        return result;
    struct bpf_program *program;
    bpf_object__for_each_program (program, object)
        replace_placeholders(program);
    return 0;
}

uint64_t bs_skipped_runs(const struct bpf_program *program)
{
    struct bs_error ignored;
    struct bs_statistics statistics;
    if (!bpf_program__autoload(program) ||
        bs_statistics_read(bpf_program__fd(program), &statistics, &ignored) < 0)
        return 0;
    return statistics.misses;
}
