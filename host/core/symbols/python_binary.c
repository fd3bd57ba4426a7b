#include "core/symbols/python_binary.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/elf_file.h"

enum {
    EVALUATOR,
    RUNTIME,
    VERSION,
    REFERENCE_TRACER,
    WANTED
};

static const char *const NAMES[WANTED] = {"PyEval_EvalCode", "_PyRuntime", "Py_Version",
                                          "_Py_ForgetReference"};

/* Leaves alone the symbols that the file does not define. */
static void find_symbols(Elf *elf, GElf_Sym found[WANTED])
{
    GElf_Shdr header;
    Elf_Scn *table = bs_elf_section_of_type(elf, SHT_SYMTAB, &header);
    table = table ? table : bs_elf_section_of_type(elf, SHT_DYNSYM, &header);
    Elf_Data *symbols = table ? elf_getdata(table, NULL) : NULL;
    Elf_Data *names = symbols ? elf_getdata(elf_getscn(elf, header.sh_link), NULL) : NULL;
    /* Nearly all files end here. */
    if (!names || !names->d_buf ||
        !memmem(names->d_buf, names->d_size, NAMES[EVALUATOR], strlen(NAMES[EVALUATOR])))
        return;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        const char *name =
            symbol.st_shndx == SHN_UNDEF ? NULL : elf_strptr(elf, header.sh_link, symbol.st_name);
        for (size_t wanted = 0; name && wanted < WANTED; wanted++)
            if (!strcmp(name, NAMES[wanted]))
                found[wanted] = symbol;
    }
}

/* Leaves `into` alone if the variable has no value of that size in the file. */
static void read_variable(Elf *elf, const GElf_Sym *symbol, void *into, size_t size)
{
    GElf_Shdr home;
    if (symbol->st_size < size || !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &home) ||
        home.sh_type != SHT_PROGBITS)
        return;
    uint64_t offset = home.sh_offset + symbol->st_value - home.sh_addr;
    Elf_Data *value =
        offset > INT64_MAX ? NULL : elf_getdata_rawchunk(elf, (int64_t)offset, size, ELF_T_BYTE);
    if (value)
        memcpy(into, value->d_buf, size);
}

struct bs_python_binary *bs_python_binary_read(Elf *elf)
{
    GElf_Sym symbols[WANTED] = {0};
    find_symbols(elf, symbols);
    struct bs_python_binary *binary = symbols[EVALUATOR].st_value ? calloc(1, sizeof(*binary)) : NULL;
    if (!binary)
        return NULL;
    binary->runtime = symbols[RUNTIME].st_value;
    binary->is_32_bit = gelf_getclass(elf) != ELFCLASS64;
    binary->traces_references = symbols[REFERENCE_TRACER].st_value != 0;
    read_variable(elf, &symbols[VERSION], &binary->version, sizeof(binary->version));
    read_variable(elf, &symbols[RUNTIME], binary->description, sizeof(binary->description));
    return binary;
}
