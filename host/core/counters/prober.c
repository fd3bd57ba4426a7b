#include "core/counters/prober.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "core/bpf/preempt_layout.h"
#include "core/bpf/program.h"
#include "core/counters/empty.h"
#include "core/system/descriptors.h"
#include "core/system/features.h"
#include "core/system/kernel_error.h"
#include "probe.skel.h"

/* Of a BPF function. */
enum {
    MAX_ARGUMENTS = 5
};

struct bs_prober {
    struct bs_prober_options options;
    uint32_t workarounds; /* the PROBE_* flags for what this kernel lacks */
    struct probe_bpf *skeleton;
    struct bpf_program *exit; /* one of the skeleton's two */
    bs_references references;
};

/* Loads an exit probe of one instruction, with a word of stack in r2, and drops it. Returns 0 or -errno. */
static int try_instruction(struct bs_prober_target target, struct bpf_insn instruction)
{
    const struct bpf_insn code[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_2, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_2, .imm = -8},
        {.code = BPF_ST | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_2},
        instruction,
        {.code = BPF_ALU64 | BPF_MOV},
        {.code = BPF_JMP | BPF_EXIT},
    };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT,
                .attach_prog_fd = target.program_fd, .attach_btf_id = target.function);
    int fd = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", code, BS_LENGTH(code), &options);
    int result = fd < 0 ? fd : 0;
    bs_close(&fd);
    return result;
}

/* A kernel that refuses all probes says so to a few instructions, before we parse its BTF in vain. */
static int examine_kernel(struct bs_prober *prober, const struct bs_empty *empty, struct bs_error *error)
{
    struct bs_program program;
    if (bs_program_describe(empty->id, &program, error) < 0)
        return -1;
    struct bs_prober_target target = {.program_fd = empty->fd, .function = program.functions[0].type_id};
    int result = try_instruction(target, (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV});
    if (result == 0 && prober->options.by_verdict) {
        struct bpf_insn call = {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_func_ret};
        result = try_instruction(target, call);
        if (result == -EINVAL) {
            prober->workarounds |= PROBE_FINDS_VERDICT;
            result = 0;
        }
    }
    if (result < 0)
        return bs_fail_kernel(error, result, BS_NEEDS_TRACING, "this kernel refuses fentry probes");
    /* The guard against recursion came with its count. */
    if (!BS_KERNEL_TELLS(&program, recursion_misses))
        prober->workarounds |= PROBE_UNGUARDED;
    return 0;
}

/* It follows the arguments, and is the last word that the verifier lets a probe read. */
int bs_prober_verdict_offset(const struct bs_prober *prober, struct bs_prober_target target,
                             struct bs_error *error)
{
    if (!(prober->workarounds & PROBE_FINDS_VERDICT))
        return 0;
    int result = -EACCES;
    for (int arguments = MAX_ARGUMENTS; arguments >= 0 && result == -EACCES; arguments--) {
        struct bpf_insn load = {.code = BPF_LDX | BPF_MEM | BPF_DW,
                                .src_reg = BPF_REG_1,
                                .off = (short)(arguments * sizeof(__u64))};
        result = try_instruction(target, load);
        if (result == 0)
            return load.off;
    }
    return bs_fail_kernel(error, result, BS_NEEDS_TRACING, "the kernel will not show its return value");
}

/* Without targets, nothing that has to do with payers is loaded. */
static int prepare_payers(struct bs_prober *prober, const struct bs_target_set *targets,
                          struct bs_error *error)
{
    struct probe_bpf *skeleton = prober->skeleton;
    if (targets) {
        skeleton->rodata->split = prober->options.split;
        skeleton->rodata->targets = bs_target_set_prepare(targets, skeleton->maps.wanted_ids);
        if (bs_preempt_layout_find(&skeleton->rodata->preempt_layout, error) < 0)
            return -1;
    }
    bool marks = skeleton->rodata->targets.by_task;
    if (marks && !bs_kernel_has_task_storage())
        return bs_fail_old_kernel(error, "probing the runs of some processes", "5.13");
    prober->exit = targets ? skeleton->progs.bpfscript_payer_exit : skeleton->progs.bpfscript_exit;
    bpf_program__set_autoload(skeleton->progs.bpfscript_exit, !targets);
    bpf_program__set_autoload(skeleton->progs.bpfscript_payer_exit, targets);
    bpf_program__set_autoload(skeleton->progs.bpfscript_mark_existing, marks);
    bpf_program__set_autoload(skeleton->progs.bpfscript_mark_new, marks);
    bpf_program__set_autoload(skeleton->progs.bpfscript_mark_missed,
                              marks && skeleton->rodata->targets.may_skip);
    bpf_program__set_autoload(skeleton->progs.bpfscript_mark_exec, false);
    bpf_map__set_autocreate(skeleton->maps.target_marks, marks);
    bpf_map__set_autocreate(skeleton->maps.wanted_ids, targets);
    bpf_map__set_autocreate(skeleton->maps.probe_payers, targets);
    return 0;
}

static int find_targets(struct probe_bpf *skeleton, const struct bs_target_set *targets,
                        struct bs_error *error)
{
    if (bs_target_set_store(targets, skeleton->maps.wanted_ids, error) < 0)
        return -1;
    if (!skeleton->rodata->targets.by_task)
        return 0;
    if (!(skeleton->links.bpfscript_mark_new = bpf_program__attach(skeleton->progs.bpfscript_mark_new)) ||
        (skeleton->rodata->targets.may_skip && !(skeleton->links.bpfscript_mark_missed = bpf_program__attach(
                                                     skeleton->progs.bpfscript_mark_missed))))
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot attach to the scheduler");
    return bs_target_set_add_existing(skeleton->progs.bpfscript_mark_existing, &skeleton->bss->adds_targets,
                                      error);
}

static int load_skeleton(struct bs_prober *prober, const struct bs_empty *empty,
                         const struct bs_target_set *targets, struct bs_error *error)
{
    struct probe_bpf *skeleton = prober->skeleton = probe_bpf__open();
    if (!skeleton)
        return bs_fail_errno(error, errno, "cannot open the probes");
    struct bs_prober_options options = prober->options;
    skeleton->rodata->settings = options.event_count | (options.timed ? PROBE_TIMED : 0) |
                                 (options.by_verdict ? PROBE_BY_VERDICT : 0) |
                                 (options.with_histograms ? PROBE_HISTOGRAMS : 0) | prober->workarounds;
    skeleton->rodata->multiplexable = options.multiplexable;
    if (prepare_payers(prober, targets, error) < 0)
        return -1;

    if (bpf_map__set_max_entries(skeleton->maps.probe_events, options.cpu_count * PROBE_MAX_EVENTS) < 0 ||
        bpf_program__set_attach_target(skeleton->progs.bpfscript_entry, empty->fd, "bpfscript_empty") < 0 ||
        bpf_program__set_attach_target(prober->exit, empty->fd, "bpfscript_empty") < 0 ||
        probe_bpf__load(skeleton) < 0)
        return bs_fail_load(error, errno, BS_NEEDS_TRACING, "the probes");

    bpf_program__unload(skeleton->progs.bpfscript_entry);
    bpf_program__unload(prober->exit);
    return targets ? find_targets(skeleton, targets, error) : 0;
}

struct bs_prober *bs_prober_open(struct bs_prober_options options, const struct bs_target_set *targets,
                                 struct bs_error *error)
{
    struct bs_prober *prober = calloc(1, sizeof(*prober));
    if (!prober) {
        bs_fail_memory(error);
        return NULL;
    }
    prober->options = options;

    struct bs_empty *empty = bs_empty_load(BS_EMPTY_PLAIN, error);
    bool loaded = empty && examine_kernel(prober, empty, error) == 0 &&
                  load_skeleton(prober, empty, targets, error) == 0;
    if (empty)
        bs_empty_free(empty);
    if (loaded)
        return prober;
    bs_prober_free(prober);
    return NULL;
}

const struct bs_prober_options *bs_prober_options(const struct bs_prober *prober)
{
    return &prober->options;
}

int bs_prober_events_map(const struct bs_prober *prober)
{
    return bpf_map__fd(prober->skeleton->maps.probe_events);
}

static int read_references(FILE *stream, bs_references *references, struct bs_error *error)
{
    references->count = 0;
    for (struct probe_references one; fread(&one, sizeof(one), 1, stream) == 1;) {
        struct probe_references *slot = BS_PUSH(references, error);
        if (!slot)
            return -1;
        *slot = one;
    }
    return ferror(stream) ? bs_fail_errno(error, errno, "cannot read what holds programs") : 0;
}

const bs_references *bs_prober_references(struct bs_prober *prober, struct bs_error *error)
{
    struct bpf_link **link = &prober->skeleton->links.bpfscript_refs;
    if (!*link)
        *link = bpf_program__attach_iter(prober->skeleton->progs.bpfscript_refs, NULL);
    int fd = *link ? bpf_iter_create(bpf_link__fd(*link)) : -1;
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    if (!stream) {
        bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot see what holds programs");
        bs_close(&fd);
        return NULL;
    }
    int result = read_references(stream, &prober->references, error);
    fclose(stream);
    return result < 0 ? NULL : &prober->references;
}

static void use_target_maps(const struct probe_bpf *skeleton, struct bpf_insn *code, size_t length,
                            struct bs_prober_target target)
{
    for (size_t i = 0; i < length; i++) {
        if (code[i].code != (BPF_LD | BPF_IMM | BPF_DW) || code[i].src_reg != BPF_PSEUDO_MAP_FD)
            continue;
        if (code[i].imm == bpf_map__fd(skeleton->maps.probe_cpus))
            code[i].imm = target.cpus_map;
        else if (code[i].imm == bpf_map__fd(skeleton->maps.probe_buckets) && target.buckets_map >= 0)
            code[i].imm = target.buckets_map;
        else if (target.payers_map >= 0 && code[i].imm == bpf_map__fd(skeleton->maps.probe_payers))
            code[i].imm = target.payers_map;
    }
}

int bs_prober_load(const struct bs_prober *prober, bool exit, struct bs_prober_target target,
                   struct bs_error *error)
{
    const struct bpf_program *model = exit ? prober->exit : prober->skeleton->progs.bpfscript_entry;
    size_t length = bpf_program__insn_cnt(model);
    struct bpf_insn *code = calloc(length, sizeof(*code));
    if (!code)
        return bs_fail_memory(error);
    memcpy(code, bpf_program__insns(model), length * sizeof(*code));
    use_target_maps(prober->skeleton, code, length, target);

    char log[sizeof(error->detail)] = "";
    LIBBPF_OPTS(bpf_prog_load_opts, options,
                .expected_attach_type = exit ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY,
                .attach_prog_fd = target.program_fd, .attach_btf_id = target.function);
    int fd = bpf_prog_load(BPF_PROG_TYPE_TRACING, bpf_program__name(model), "GPL", code, length, &options);
    /* A try of its own, since a log that overflows turns any error into ENOSPC. */
    if (fd == -EINVAL) {
        options.log_level = 1;
        options.log_buf = log;
        options.log_size = sizeof(log);
        int again = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", code, length, &options);
        bs_close(&again);
    }
    free(code);
    if (fd >= 0)
        return fd;
    if (fd != -EINVAL || !log[0])
        return bs_fail_kernel(error, fd, BS_NEEDS_TRACING, "the kernel will not probe it");
    return bs_fail(error, BS_UNSUPPORTED, "the kernel will not probe it: %.*s", (int)strcspn(log, "\n"), log);
}

void bs_prober_free(struct bs_prober *prober)
{
    probe_bpf__destroy(prober->skeleton);
    free(prober->references.items);
    free(prober);
}
