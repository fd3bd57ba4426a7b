/* Another user's ELF file: its symbols, and the unwinding rules that it has us run over a stack. */
#include <sys/mman.h>
#include <unistd.h>

#include "core/symbols/cfi.h"
#include "core/symbols/elf_file.h"
#include "core/symbols/elf_symbols.h"
#include "core/symbols/plt_stubs.h"
#include "core/unwind/step.h"
#include "fuzz.h"

/* Where the seeds have their code. */
enum {
    CODE_START = 0x1000,
    CODE_END = 0x1200
};

static void unwind(const struct bs_rule *rule, const uint8_t *stack, size_t size)
{
    struct bs_stack_memory memory = {.start = CODE_END, .bytes = stack, .size = size};
    struct bs_registers registers = {0};
    for (unsigned number = 0; number < BS_REGISTER_COUNT; number++)
        bs_register_set(&registers, number, memory.start + 8 * number);
    bs_rule_keeps_frame_pointer(rule);
    bs_step_by_rule(rule, &memory, &registers);
    bs_step_by_frame_pointer(&memory, &registers);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    int fd = memfd_create("binary", 0);
    Elf *elf = write(fd, input, size) == (ssize_t)size ? bs_elf_open(fd) : NULL;
    if (elf) {
        struct bs_elf_symbols functions = {0}, variables = {0};
        struct bs_cfi cfi = {0};
        bs_elf_build_id(elf);
        struct bs_hash_table stub_names = {0};
        bs_stub_sections_find(elf);
        bs_stub_names_read(&stub_names, elf);
        bs_hash_table_free(&stub_names);
        bs_elf_symbols_read(&functions, elf);
        bs_elf_symbols_read_variables(&variables, elf);
        bs_cfi_read(&cfi, elf);
        for (uint64_t address = CODE_START; address < CODE_END; address += 7) {
            bs_elf_symbols_find(&functions, address);
            const struct bs_rule *rule = bs_cfi_find(&cfi, address);
            if (rule)
                unwind(rule, input, size);
        }
        bs_elf_symbols_free(&variables);
        bs_cfi_free(&cfi);
        bs_elf_symbols_free(&functions);
        elf_end(elf);
    }
    close(fd);
    return 0;
}
