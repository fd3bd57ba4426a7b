#include "core/symbols/disassembly.h"

#include <stdio.h>
#include <string.h>

#include "core/symbols/capstone_library.h"

static int append(const struct bs_bpf_jit_function *function, const cs_insn *decoded, bs_instructions *list,
                  struct bs_error *error)
{
    struct bs_instruction *instruction = BS_PUSH(list, error);
    if (!instruction)
        return -1;
    const char *mnemonic = decoded->mnemonic;
    bool is_call = !strcmp(mnemonic, "call") || !strcmp(mnemonic, "bl") || !strcmp(mnemonic, "blr");
    instruction->offset = decoded->address;
    instruction->callee =
        is_call ? bs_bpf_jit_callee(function, function->address + decoded->address + decoded->size) : 0;
    snprintf(instruction->text, sizeof(instruction->text), "%.24s%s%.70s", mnemonic,
             decoded->op_str[0] ? " " : "", decoded->op_str);
    return 0;
}

int bs_disassemble(const struct bs_bpf_jit_function *function, bs_instructions *list, struct bs_error *error)
{
    csh handle;
    const struct bs_capstone *capstone = bs_capstone_open(&handle, error);
    if (!capstone)
        return -1;
    cs_insn *decoded = NULL;
    capstone->cs_option(handle, CS_OPT_SKIPDATA, CS_OPT_ON);
    size_t count = capstone->cs_disasm(handle, function->code, function->size, 0, 0, &decoded);
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = append(function, &decoded[i], list, error);
    capstone->cs_free(decoded, count);
    capstone->cs_close(&handle);
    return result;
}
