/* A thread's user-mode registers, and how to get them from the forms in which the kernel gives them. */
#ifndef BS_REGISTERS_H
#define BS_REGISTERS_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Registers go by their DWARF numbers, with the program counter last. BS_PT_REGS_WORDS is how much of the
 * kernel's struct pt_regs a BPF program has to copy, and BS_PERF_REGISTERS is for sample_regs_user.
 */
#if defined(__x86_64__)
enum {
    BS_REGISTER_FP = 6,
    BS_REGISTER_SP = 7,
    BS_REGISTER_PC = 16,
    BS_PT_REGS_WORDS = 21
};
#define BS_PERF_REGISTERS 0xff01ffULL
#elif defined(__aarch64__)
enum {
    BS_REGISTER_FP = 29,
    BS_REGISTER_SP = 31,
    BS_REGISTER_PC = 32,
    BS_PT_REGS_WORDS = 34
};
#define BS_PERF_REGISTERS 0x1ffffffffULL
#else
#error "stacks are unwound on x86-64 and arm64 only"
#endif

enum {
    BS_REGISTER_COUNT = BS_REGISTER_PC + 1
};

struct bs_registers {
    uint64_t values[BS_REGISTER_COUNT];
    uint64_t known; /* a bit for each */
    bool compat;    /* a 32-bit thread, of which only the innermost frame is symbolized */
};

/* `abi` and `words` are the two parts of a sample's PERF_SAMPLE_REGS_USER; abi must not be 0 (none). */
void bs_registers_from_perf(struct bs_registers *registers, uint64_t abi, const uint64_t *words);

/* `words` is the start of what bpf_task_pt_regs points to. */
void bs_registers_from_pt_regs(struct bs_registers *registers, const uint64_t words[BS_PT_REGS_WORDS]);

static inline bool bs_register_is_known(const struct bs_registers *registers, uint64_t number)
{
    return number < BS_REGISTER_COUNT && (registers->known >> number & 1);
}

static inline void bs_register_set(struct bs_registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= 1ULL << number;
}

#endif
