#include "core/symbols/function_search.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "core/symbols/demangle.h"
#include "core/symbols/go_functions.h"

enum {
    VERSION_IS_HIDDEN = 0x8000,
    MAX_VERSIONS = 4096
};

struct function_query {
    const char *pattern;
    bool is_glob;
    char squeezed[BS_MAX_NAME]; /* the pattern without spaces */
    char word[BS_MAX_NAME];     /* a part of it that every mangled match must contain */
};

struct symbol_table {
    Elf *elf;
    GElf_Shdr header;
    Elf_Data *symbols, *versions;
};

static struct symbol_table table_of(Elf *elf, GElf_Word type)
{
    struct symbol_table table = {.elf = elf};
    GElf_Shdr ignored;
    table.symbols = elf_getdata(bs_elf_section_of_type(elf, type, &table.header), NULL);
    if (type == SHT_DYNSYM)
        table.versions = elf_getdata(bs_elf_section_of_type(elf, SHT_GNU_versym, &ignored), NULL);
    return table;
}

static const char *old_version_of(const struct symbol_table *table, int index)
{
    GElf_Versym version;
    if (!table->versions || !gelf_getversym(table->versions, index, &version) ||
        !(version & VERSION_IS_HIDDEN))
        return NULL;
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(bs_elf_section_of_type(table->elf, SHT_GNU_verdef, &header), NULL);
    GElf_Verdef definition;
    GElf_Verdaux name;
    unsigned offset = 0;
    for (int i = 0; i < MAX_VERSIONS && gelf_getverdef(data, (int)offset, &definition); i++) {
        if (definition.vd_ndx == (version & ~VERSION_IS_HIDDEN) &&
            gelf_getverdaux(data, (int)(offset + definition.vd_aux), &name))
            return elf_strptr(table->elf, header.sh_link, name.vda_name);
        offset += definition.vd_next;
    }
    return NULL;
}

/* Go's names are full of dots, and its compiler makes no clones. */
static size_t stem_of(const char *symbol, bool is_go)
{
    static const char *const suffixes[] = {".isra.", ".constprop.", ".part.",   ".cold",        ".lto_priv.",
                                           ".llvm.", ".localalias", ".__uniq.", ".specialized."};
    size_t length = strlen(symbol);
    if (is_go)
        return length > 5 && strcmp(symbol + length - 5, ".abi0") == 0 ? length - 5 : length;
    for (const char *mark = symbol; (mark = strpbrk(mark + 1, ".@"));) {
        bool ends = *mark == '@';
        for (size_t i = 0; !ends && i < BS_LENGTH(suffixes); i++)
            ends = strncmp(mark, suffixes[i], strlen(suffixes[i])) == 0;
        if (ends)
            return (size_t)(mark - symbol);
    }
    return length;
}

/* Mangling spells out each identifier, apart from these. */
static bool may_be_abbreviated(const char *word)
{
    return strstr("std allocator basic_string basic_istream basic_ostream basic_iostream operator closure "
                  "shim vtable lambda unnamed type non virtual covariant return thunk to TLS init wrapper "
                  "function for transaction clone anonymous namespace char_traits",
                  word) != NULL;
}

/* Demangling a large table takes a second, so it is done only for symbols that have this word. */
static void choose_word(struct function_query *query)
{
    char word[BS_MAX_NAME];
    for (const char *next = query->pattern; *next && !strchr("(<[", *next);) {
        int length = 0;
        while (isalnum((unsigned char)next[length]) || next[length] == '_')
            length++;
        snprintf(word, sizeof(word), "%.*s", length, next);
        /* After a wildcard may come a part of a parameter's type, which mangling spells as a letter. */
        if (strcmp(word, "operator") == 0 || (query->is_glob && strchr(next, ')')))
            return;
        if (!may_be_abbreviated(word) && strlen(word) > strlen(query->word))
            memcpy(query->word, word, sizeof(word));
        next += length ? length : 1;
    }
}

static void squeeze(const char *name, char squeezed[BS_MAX_NAME])
{
    size_t length = 0;
    for (; *name && length < BS_MAX_NAME - 1; name++)
        if (*name != ' ')
            squeezed[length++] = *name;
    squeezed[length] = '\0';
}

/* Removes template arguments and ABI tags. */
static void drop_brackets(char *name)
{
    char *kept = name;
    int depth = 0;
    for (const char *next = name; *next; next++) {
        depth += *next == '<' || *next == '[';
        if (depth == 0)
            *kept++ = *next;
        depth -= depth > 0 && (*next == '>' || *next == ']');
    }
    *kept = '\0';
}

static bool is_wanted(const struct function_query *query, const char *name)
{
    return query->is_glob ? fnmatch(query->squeezed, name, 0) == 0 : strcmp(query->squeezed, name) == 0;
}

static bool has_wanted_signature(const struct function_query *query, const char *symbol)
{
    char name[BS_MAX_NAME];
    bs_demangle_with_parameters(symbol, name);
    squeeze(name, name);
    if (is_wanted(query, name))
        return true;
    char *qualifiers = strrchr(name, ')');
    if (qualifiers)
        qualifiers[1] = '\0';
    return is_wanted(query, name);
}

static bool has_wanted_name(const struct function_query *query, const char *symbol)
{
    char name[BS_MAX_NAME];
    bs_demangle(symbol, name);
    squeeze(name, name);
    if (is_wanted(query, name))
        return true;
    if (strstr(name, "operator"))
        return false;
    drop_brackets(name);
    return is_wanted(query, name);
}

static bool matches(const struct function_query *query, const char *symbol, bool is_go)
{
    if (query->is_glob && strcmp(query->pattern, "*") == 0)
        return true;
    if (!strstr(symbol, query->word))
        return false;
    char stem[4 * BS_MAX_NAME];
    snprintf(stem, sizeof(stem), "%.*s", (int)stem_of(symbol, is_go), symbol);
    bool is_mangled = symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
    /* A glob such as *cart* is not meant for the types of parameters, which a mangled name has in it. */
    if (!is_mangled || query->pattern[0] == '_') {
        if (is_wanted(query, stem) || is_wanted(query, symbol) || strcmp(query->pattern, symbol) == 0)
            return true;
    }
    return is_mangled && (has_wanted_name(query, stem) ||
                          (strchr(query->pattern, '(') && has_wanted_signature(query, stem)));
}

static int search_table(struct bs_probed_file *file, struct symbol_table table,
                        const struct function_query *query, bs_found_functions *found, struct bs_error *error)
{
    GElf_Sym symbol;
    for (int i = 0; table.symbols && gelf_getsym(table.symbols, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF)
            continue;
        const char *text = elf_strptr(table.elf, table.header.sh_link, symbol.st_name);
        if (!text || !text[0] || !matches(query, text, file->is_go) ||
            bs_probed_file_offset(file, symbol.st_value, symbol.st_size ? symbol.st_size : 1, PF_X) < 0)
            continue;
        struct bs_found_function *function = BS_PUSH(found, error);
        if (!function)
            return -1;
        *function = (struct bs_found_function){
            .address = symbol.st_value,
            .size = symbol.st_size,
            .symbol = text,
            .stem = stem_of(text, file->is_go),
            .old_version = old_version_of(&table, i),
            .is_indirect = type == STT_GNU_IFUNC,
            .is_exported = table.header.sh_type == SHT_DYNSYM,
        };
    }
    return 0;
}

/* Only a symbol says that a function takes its arguments on the stack, as assembly and wrappers may. */
static bool has_usual_go_abi(const struct bs_go_function *function)
{
    struct bs_source source;
    bs_go_function_source(function, function->start, &source);
    const char *path = source.count ? source.positions[source.count - 1].file : NULL;
    return !function->is_assembly && path && strcmp(path, "<autogenerated>") != 0 &&
           !strstr(function->name, "._C");
}

static int search_stripped_go(struct bs_probed_file *file, const struct function_query *query,
                              bs_found_functions *found, struct bs_error *error)
{
    const struct bs_go_module *go = bs_probed_file_stripped_go(file);
    for (uint32_t i = 0; i < go->function_count; i++) {
        struct bs_go_function function;
        if (!bs_go_function_at(go, i, &function) || !matches(query, function.name, true) ||
            !has_usual_go_abi(&function) ||
            bs_probed_file_offset(file, function.start, function.size, PF_X) < 0)
            continue;
        struct bs_found_function *slot = BS_PUSH(found, error);
        if (!slot)
            return -1;
        *slot = (struct bs_found_function){.address = function.start,
                                           .size = function.size,
                                           .symbol = function.name,
                                           .stem = strlen(function.name)};
    }
    return 0;
}

int bs_function_search(struct bs_probed_file *file, const char *pattern, bool is_glob,
                       bs_found_functions *found, struct bs_error *error)
{
    struct function_query query = {.pattern = pattern, .is_glob = is_glob};
    squeeze(pattern, query.squeezed);
    choose_word(&query);
    if (search_table(file, table_of(file->elf, SHT_DYNSYM), &query, found, error) < 0 ||
        search_stripped_go(file, &query, found, error) < 0)
        return -1;
    return search_table(file, table_of(bs_probed_file_symbols(file), SHT_SYMTAB), &query, found, error);
}

uint64_t bs_function_search_variable(struct bs_probed_file *file, const char *name)
{
    struct symbol_table table = table_of(bs_probed_file_symbols(file), SHT_SYMTAB);
    if (!table.symbols)
        table = table_of(file->elf, SHT_DYNSYM);
    uint64_t address = 0;
    GElf_Sym symbol;
    for (int i = 0; table.symbols && gelf_getsym(table.symbols, i, &symbol); i++) {
        const char *text = elf_strptr(table.elf, table.header.sh_link, symbol.st_name);
        if (!text || strcmp(text, name) != 0 || symbol.st_shndx == SHN_UNDEF)
            continue;
        if ((address && address != symbol.st_value) || GELF_ST_TYPE(symbol.st_info) == STT_TLS)
            return 0;
        address = symbol.st_value;
    }
    return address < BS_MAX_FILE_ADDRESS ? address : 0;
}

static bool is_same_file(int fd, const char *path)
{
    struct stat ours, theirs;
    return fstat(fd, &theirs) == 0 && stat(path, &ours) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
}

/* RTLD_NOLOAD loads nothing, so no code of the file runs that was not ours already. */
uint64_t bs_function_search_implementation(const struct bs_probed_file *file, const char *name)
{
    void *library = is_same_file(file->fd, file->name) ? dlopen(file->name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return 0;
    void *code = dlsym(library, name);
    Dl_info info;
    struct link_map *home;
    bool is_inside = code && dladdr1(code, &info, (void **)&home, RTLD_DL_LINKMAP) &&
                     is_same_file(file->fd, info.dli_fname);
    uint64_t address = is_inside ? (uintptr_t)code - home->l_addr : 0;
    dlclose(library);
    return address;
}
