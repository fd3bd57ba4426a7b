#include "core/symbols/elf_symbols.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/demangle.h"
#include "core/symbols/elf_file.h"

struct bs_elf_symbol {
    uint64_t start, end;
    const char *symbol;
    char *name; /* demangled on first use */
    bool sized, local;
};

static bool read_function(Elf *elf, const GElf_Shdr *table, const GElf_Sym *symbol,
                          struct bs_elf_symbol *function)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    GElf_Shdr home;
    if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || symbol->st_shndx == SHN_UNDEF ||
        !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &home) || !(home.sh_flags & SHF_EXECINSTR))
        return false;
    const char *text = elf_strptr(elf, table->sh_link, symbol->st_name);
    /* arm64's "$x" and "$d" mark code and data. */
    if (!text || !text[0] || (text[0] == '$' && type == STT_NOTYPE))
        return false;
    /* Assembly often gives no size. The next symbol then marks the end, if the table has them all. */
    uint64_t open_end = table->sh_type == SHT_SYMTAB ? home.sh_addr + home.sh_size : symbol->st_value + 1;
    *function = (struct bs_elf_symbol){
        .start = symbol->st_value,
        .end = symbol->st_size ? symbol->st_value + symbol->st_size : open_end,
        .symbol = text,
        .sized = symbol->st_size != 0,
        .local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL,
    };
    return function->end > function->start;
}

static bool read_variable(Elf *elf, const GElf_Shdr *table, const GElf_Sym *symbol,
                          struct bs_elf_symbol *variable)
{
    if (GELF_ST_TYPE(symbol->st_info) != STT_OBJECT || symbol->st_shndx == SHN_UNDEF)
        return false;
    *variable = (struct bs_elf_symbol){
        .start = symbol->st_value,
        .end = symbol->st_value + symbol->st_size,
        .symbol = elf_strptr(elf, table->sh_link, symbol->st_name),
        .sized = true,
        .local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL,
    };
    return variable->symbol && variable->symbol[0] && variable->end > variable->start;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static size_t underscores(const char *symbol)
{
    return symbol[0] != '_' ? 0 : symbol[1] != '_' ? 1 : 2;
}

/* Of several names for one address, the first is the one that callers write: "read", not "__GI___libc_read".
 */
static int compare_functions(const void *left, const void *right)
{
    const struct bs_elf_symbol *a = left, *b = right;
    int order = ORDER(a->start, b->start);
    order = order ? order : ORDER(b->sized, a->sized);
    order = order ? order : ORDER(underscores(a->symbol), underscores(b->symbol));
    order = order ? order : ORDER(a->local, b->local);
    order = order ? order : ORDER(strnlen(a->symbol, BS_MAX_NAME), strnlen(b->symbol, BS_MAX_NAME));
    return order ? order : strncmp(a->symbol, b->symbol, BS_MAX_NAME);
}

/* Drops aliases, and labels that lie inside a function. */
static void keep_distinct(struct bs_elf_symbols *functions)
{
    size_t kept = 0;
    for (size_t i = 0; i < functions->count; i++) {
        const struct bs_elf_symbol *next = &functions->items[i],
                                   *last = kept ? &functions->items[kept - 1] : NULL;
        if (!last || (next->start != last->start && !(last->sized && next->end <= last->end) &&
                      !(last->sized && !next->sized && next->start < last->end)))
            functions->items[kept++] = *next;
    }
    functions->count = kept;
}

static Elf_Data *symbol_table(Elf *elf, GElf_Shdr *header)
{
    Elf_Scn *section = bs_elf_section_of_type(elf, SHT_SYMTAB, header);
    return elf_getdata(section ? section : bs_elf_section_of_type(elf, SHT_DYNSYM, header), NULL);
}

void bs_elf_symbols_look_up(Elf *elf, const char *const *symbols, size_t count, uint64_t *addresses)
{
    GElf_Shdr table = {0};
    Elf_Data *data = symbol_table(elf, &table);
    GElf_Sym symbol;
    struct bs_elf_symbol variable;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
        if (read_variable(elf, &table, &symbol, &variable) || read_function(elf, &table, &symbol, &variable))
            for (size_t j = 0; j < count; j++)
                if (strcmp(variable.symbol, symbols[j]) == 0)
                    addresses[j] = variable.start;
}

static void read_symbols(struct bs_elf_symbols *functions, Elf *elf, __typeof__(read_function) *read_one)
{
    GElf_Shdr table = {0};
    Elf_Data *data = symbol_table(elf, &table);
    size_t count = data ? data->d_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT) : 0;
    functions->items = count ? calloc(count, sizeof(*functions->items)) : NULL;
    if (!functions->items)
        return;
    GElf_Sym symbol;
    for (size_t i = 0; i < count && gelf_getsym(data, (int)i, &symbol); i++)
        functions->count += read_one(elf, &table, &symbol, &functions->items[functions->count]);
    qsort(functions->items, functions->count, sizeof(*functions->items), compare_functions);
    keep_distinct(functions);
    bs_address_index_build(&functions->index, functions->items, functions->count, sizeof(*functions->items));
}

void bs_elf_symbols_read(struct bs_elf_symbols *functions, Elf *elf)
{
    read_symbols(functions, elf, read_function);
}

void bs_elf_symbols_read_variables(struct bs_elf_symbols *variables, Elf *elf)
{
    read_symbols(variables, elf, read_variable);
}

void bs_elf_symbols_free(struct bs_elf_symbols *functions)
{
    for (size_t i = 0; i < functions->count; i++)
        free(functions->items[i].name);
    bs_address_index_free(&functions->index);
    free(functions->items);
    *functions = (struct bs_elf_symbols){0};
}

const char *bs_elf_symbols_find(struct bs_elf_symbols *functions, uint64_t address)
{
    struct bs_elf_symbol *function = bs_address_index_find(&functions->index, address);
    if (!function || address >= function->end)
        return NULL;
    if (!function->name) {
        char name[BS_MAX_NAME];
        bs_demangle(function->symbol, name);
        function->name = strdup(name);
    }
    return function->name;
}

bool bs_elf_symbols_extent(const struct bs_elf_symbols *functions, uint64_t address, struct bs_extent *extent)
{
    const struct bs_elf_symbol *function = bs_address_index_find(&functions->index, address);
    if (!function || !function->sized || address >= function->end)
        return false;
    *extent = (struct bs_extent){function->start, function->end - function->start, function->symbol};
    return true;
}
