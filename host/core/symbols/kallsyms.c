#include "core/symbols/kallsyms.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_LINE = 1024,
    /* Reserved at once, since pages that are never touched cost nothing, unlike copies. */
    USUAL_NAME_BYTES = 4 << 20,
    /* The list has no sizes. Further than this from a symbol, an address lies in some gap. */
    MAX_FUNCTION = 128 * 1024,
    /* Real lists begin with a few hundred per-CPU variables at most, and those are not code. */
    ZEROS_WHEN_HIDDEN = 16,
};

static void read_newest_module(char name[static 64])
{
    FILE *file = fopen("/proc/modules", "re");
    if (!file || fscanf(file, "%63s", name) != 1)
        name[0] = '\0';
    if (file)
        fclose(file);
}

static int add_name(bs_bytes *names, const char *name, size_t length, struct bs_error *error)
{
    if (bs_bytes_reserve(names, length + 1, error) < 0)
        return -1;
    memcpy(names->items + names->count, name, length);
    names->count += length;
    names->items[names->count++] = '\0';
    return 0;
}

/* `rest` is "NAME\n" or "NAME\t[MODULE]\n". */
static int add_symbol(struct bs_kallsyms *kallsyms, uint64_t address, const char *rest,
                      struct bs_error *error)
{
    struct bs_kallsym *symbol = BS_PUSH(&kallsyms->symbols, error);
    if (!symbol)
        return -1;
    *symbol = (struct bs_kallsym){address, kallsyms->names.count};
    size_t length = strcspn(rest, "\t\n");
    const char *module = strncmp(rest + length, "\t[", 2) ? "" : rest + length + 2;
    if (add_name(&kallsyms->names, rest, length, error) < 0)
        return -1;
    return add_name(&kallsyms->names, module, strcspn(module, "]"), error);
}

static bool is_function(const char *type)
{
    /* Padding before each function has a symbol, and so do arm64's marks of code and data. */
    return strnlen(type, 3) == 3 && strchr("tTwW", type[0]) && type[2] != '$' &&
           strncmp(type + 2, "__pfx_", 6) != 0;
}

/* Gives the end of the digits. With strtoull, they take longer than all the rest of the line. */
static const char *read_address(const char *text, uint64_t *address)
{
    static const uint8_t value_plus_one[UINT8_MAX + 1] = {['0'] = 1, 2,  3,          4,  5,  6,  7,  8,
                                                          9,         10, ['a'] = 11, 12, 13, 14, 15, 16};
    uint64_t number = 0;
    for (; value_plus_one[(uint8_t)*text]; text++)
        number = number << 4 | (value_plus_one[(uint8_t)*text] - 1U);
    *address = number;
    return text;
}

static int read_symbols(struct bs_kallsyms *kallsyms, FILE *file, struct bs_error *error)
{
    char line[MAX_LINE];
    if (bs_bytes_reserve(&kallsyms->names, USUAL_NAME_BYTES, error) < 0)
        return -1;
    for (int zeros = 0; zeros < ZEROS_WHEN_HIDDEN && fgets_unlocked(line, sizeof(line), file);) {
        uint64_t address;
        const char *end = read_address(line, &address);
        if (*end != ' ' || !is_function(end + 1))
            continue;
        if (!address)
            zeros++;
        else if (add_symbol(kallsyms, address, end + 3, error) < 0)
            return -1;
    }
    return ferror(file) ? bs_fail_errno(error, errno, "cannot read /proc/kallsyms") : 0;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct bs_kallsym *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->name > b->name) - (a->name < b->name);
}

/* The kernel's own symbols come in order. Those of modules and BPF programs follow in none. */
static void sort_symbols(struct bs_kallsyms *kallsyms)
{
    struct bs_kallsym *symbols = kallsyms->symbols.items;
    size_t count = kallsyms->symbols.count, in_place = 1;
    while (in_place < count && symbols[in_place - 1].address <= symbols[in_place].address)
        in_place++;
    for (size_t i = in_place; i < count; i++)
        while (in_place > 0 && symbols[in_place - 1].address > symbols[i].address)
            in_place--;
    if (in_place < count)
        qsort(symbols + in_place, count - in_place, sizeof(*symbols), compare_symbols);
}

int bs_kallsyms_load(struct bs_kallsyms *kallsyms, struct bs_error *error)
{
    bs_kallsyms_free(kallsyms);
    read_newest_module(kallsyms->newest_module);
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return bs_is_shortage(errno) ? bs_fail_errno(error, errno, "cannot read /proc/kallsyms") : 0;
    char buffer[16384];
    setvbuf(file, buffer, _IOFBF, sizeof(buffer));
    int result = read_symbols(kallsyms, file, error);
    fclose(file);
    if (result < 0)
        bs_kallsyms_free(kallsyms);
    sort_symbols(kallsyms);
    bs_address_index_build(&kallsyms->index, kallsyms->symbols.items, kallsyms->symbols.count,
                           sizeof(*kallsyms->symbols.items));
    return result;
}

bool bs_kallsyms_is_stale(const struct bs_kallsyms *kallsyms)
{
    char newest[sizeof(kallsyms->newest_module)];
    read_newest_module(newest);
    return strcmp(newest, kallsyms->newest_module) != 0;
}

bool bs_kallsyms_find(const struct bs_kallsyms *kallsyms, uint64_t address, struct bs_kernel_symbol *symbol)
{
    const struct bs_kallsym *found = bs_address_index_find(&kallsyms->index, address);
    if (!found || address - found->address > MAX_FUNCTION)
        return false;
    const char *name = kallsyms->names.items + found->name;
    const char *module = name + strlen(name) + 1;
    *symbol = (struct bs_kernel_symbol){found->address, name, *module ? module : NULL};
    return true;
}

void bs_kallsyms_free(struct bs_kallsyms *kallsyms)
{
    bs_address_index_free(&kallsyms->index);
    free(kallsyms->symbols.items);
    free(kallsyms->names.items);
    memset(kallsyms, 0, sizeof(*kallsyms));
}
