#include "core/points/trials.h"

#include <link.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FUNCTION_BYTES = 32,
    WARM_UP_ROUNDS = 4,
    ROUNDS = 31,
};

/* The functions, in the order of enum bs_displaced. Each begins as the target of an indirect call must. */
#ifdef __aarch64__
enum {
    INSTRUCTION_BYTES = 4
};
#define INSTRUCTIONS "\"b .+4\", \"nop\", \"mov x9, x9\""
#define NOP "nop"
#define BODY "hint 34\n \\first\n \\second\n ret\n"
#else
enum {
    INSTRUCTION_BYTES = 1
};
#define INSTRUCTIONS "0x50, 0x90, 0xfc" /* push %rax, nop, cld */
#define NOP "0x90"
#define BODY                                                                                                 \
    "endbr64\n .byte \\first, \\second\n"                                                                    \
    ".rept (-(\\first == 0x50) & 1) + (-(\\second == 0x50) & 1)\n pop %rax\n .endr\n ret\n"
#endif

enum {
    LANDING_BYTES = 4
};

__asm__(".pushsection .text\n .balign 32\n trial_functions:\n"
        ".irp first, " INSTRUCTIONS "\n .irp second, " INSTRUCTIONS ", " NOP "\n .balign 32\n" BODY
        ".endr\n .endr\n"
        ".popsection\n");

__attribute__((visibility("hidden"))) extern const char trial_functions[];

/* An upgrade can replace a library under its name. The link to its mapping takes a capability, though. */
static void find_file(const struct dl_phdr_info *module, const ElfW(Phdr) * segment, char path[PATH_MAX])
{
    size_t page = getpagesize(), start = module->dlpi_addr + segment->p_vaddr;
    snprintf(path, PATH_MAX, "/proc/self/map_files/%zx-%zx", start - start % page,
             roundup(start + segment->p_filesz, page));
    if (!module->dlpi_name[0] || access(path, F_OK) < 0)
        snprintf(path, PATH_MAX, "%s", module->dlpi_name[0] ? module->dlpi_name : "/proc/self/exe");
}

static int find_in_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct bs_own_code *code = context;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uint64_t offset = (uintptr_t)code->address - module->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_filesz) {
            find_file(module, segment, code->path);
            code->offset = segment->p_offset + offset;
            return 1;
        }
    }
    return 0;
}

struct bs_own_code bs_own_code_at(const char *address)
{
    struct bs_own_code code = {.address = address};
    dl_iterate_phdr(find_in_module, &code);
    return code;
}

struct bs_trial_function bs_trial_function(enum bs_displaced first, enum bs_displaced second)
{
    struct bs_trial_function function = {.trial = (int)(first * BS_DISPLACED_KINDS + second)};
    function.first =
        bs_own_code_at(trial_functions + (size_t)function.trial * FUNCTION_BYTES + LANDING_BYTES);
    function.second = function.first.offset + INSTRUCTION_BYTES;
    return function;
}

uint16_t bs_trial_syscall(void)
{
    return __NR_sched_get_priority_min;
}

__attribute__((no_sanitize("undefined"))) static void call(int trial)
{
    if (trial == BS_SYSCALL_TRIAL)
        syscall(bs_trial_syscall(), SCHED_OTHER);
    else
        ((void (*)(void))(trial_functions + (size_t)trial * FUNCTION_BYTES))();
}

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* The median, since a round can be preempted. */
static __u64 blend(__u64 before, uint64_t rounds[ROUNDS], double weight)
{
    qsort(rounds, ROUNDS, sizeof(*rounds), compare);
    uint64_t median = rounds[ROUNDS / 2];
    return (__u64)((double)before * (1 - weight) + (double)median * weight + 0.5);
}

bool bs_trial_run(struct bs_point_programs *programs, int trial, uint32_t class, double weight)
{
    volatile struct point_state *state = bs_point_programs_state(programs);
    uint32_t meters = bs_point_programs_settings(programs)->event_count + 1;
    uint64_t inside[POINT_METERS][ROUNDS], whole[POINT_METERS][ROUNDS], began[POINT_METERS] = {0};
    uint64_t count_before = state->trial.count;

    state->is_calibrating = true;
    for (int round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
        call(trial);
        for (uint32_t meter = 0; meter < meters; meter++) {
            if (round >= 0) {
                inside[meter][round] = state->trial.inside[meter];
                whole[meter][round] = state->trial.began[meter] - began[meter];
            }
            began[meter] = state->trial.began[meter];
        }
    }
    state->is_calibrating = false;
    if (state->trial.count - count_before < ROUNDS)
        return false;

    volatile struct point_overhead *overhead = &state->overheads[class];
    for (uint32_t meter = 0; meter < meters; meter++) {
        overhead->inside[meter] = blend(overhead->inside[meter], inside[meter], weight);
        overhead->whole[meter] = blend(overhead->whole[meter], whole[meter], weight);
    }
    return true;
}
