#include "core/symbols/disassembly.h"

#include <capstone/capstone.h>
#include <stdio.h>
#include <string.h>

#include "core/system/lazy_library.h"

#if defined(__x86_64__)
#define ARCHITECTURE CS_ARCH_X86, CS_MODE_64
#else
#define ARCHITECTURE CS_ARCH_ARM64, CS_MODE_ARM
#endif

#define QUOTED(text) #text
#define LIBRARY(major) "libcapstone.so." QUOTED(major)
#define FUNCTIONS(each) each(cs_open) each(cs_option) each(cs_disasm) each(cs_free) each(cs_close)
BS_LAZY_LIBRARY(capstone, FUNCTIONS, LIBRARY(CS_API_MAJOR));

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
    if (!bs_lazy_library_load(&capstone_library))
        return bs_fail(error, BS_UNSUPPORTED, "machine code needs %s, which is not installed",
                       LIBRARY(CS_API_MAJOR));
    csh handle;
    if (capstone.cs_open(ARCHITECTURE, &handle) != CS_ERR_OK)
        return bs_fail(error, BS_UNSUPPORTED, "capstone was built without this architecture");
    cs_insn *decoded = NULL;
    capstone.cs_option(handle, CS_OPT_SKIPDATA, CS_OPT_ON);
    size_t count = capstone.cs_disasm(handle, function->code, function->size, 0, 0, &decoded);
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = append(function, &decoded[i], list, error);
    capstone.cs_free(decoded, count);
    capstone.cs_close(&handle);
    return result;
}
