#include "core/perf/registers.h"

#include <linux/perf_event.h>

#if defined(__x86_64__)

/* Where each of rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15 and rip stands. */
static const uint8_t in_sample[BS_REGISTER_COUNT] = {0,  3,  2,  1,  4,  5,  6,  7, 9,
                                                     10, 11, 12, 13, 14, 15, 16, 8};
static const uint8_t in_pt_regs[BS_REGISTER_COUNT] = {10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                      8,  7,  6,  3, 2,  1,  0, 16};
#define PLACE(table, number) ((table)[number])

static bool is_compat(const uint64_t *pt_regs)
{
    enum {
        CODE_SEGMENT = 17,
        USER_32_BIT = 0x23
    };
    return (uint16_t)pt_regs[CODE_SEGMENT] == USER_32_BIT;
}

#else

#define PLACE(table, number) (number)

static bool is_compat(const uint64_t *pt_regs)
{
    enum {
        PROCESSOR_STATE = 33,
        MODE_32_BIT = 0x10
    };
    return pt_regs[PROCESSOR_STATE] & MODE_32_BIT;
}

#endif

void bs_registers_from_perf(struct bs_registers *registers, uint64_t abi, const uint64_t *words)
{
    *registers = (struct bs_registers){.compat = abi == PERF_SAMPLE_REGS_ABI_32};
    for (unsigned number = 0; number < BS_REGISTER_COUNT; number++)
        bs_register_set(registers, number, words[PLACE(in_sample, number)]);
}

void bs_registers_from_pt_regs(struct bs_registers *registers, const uint64_t words[BS_PT_REGS_WORDS])
{
    *registers = (struct bs_registers){.compat = is_compat(words)};
    for (unsigned number = 0; number < BS_REGISTER_COUNT; number++)
        bs_register_set(registers, number, words[PLACE(in_pt_regs, number)]);
}
