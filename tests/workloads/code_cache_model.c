/*
 * Usage: code_cache_model ADDRESSES RULES
 * Looks up so many addresses twice over, in each of two modules that have so many distinct rules, and once
 * more after the first has changed. Prints how often each pass had to ask a module, and the most bytes that
 * the cache took. A wrong answer ends it.
 */
// build: -Ihost
#include <stdio.h>
#include <sys/param.h>

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "core/base/hash_table.c"
#include "core/unwind/code_cache.c"
/* NOLINTEND(bugprone-suspicious-include) */

struct bs_module {
    uint64_t version;
};

static const char names[][2] = {"a", "b", "c", "d", "e", "f", "g"};
static uint64_t address_count, rule_count, questions;
static size_t most_bytes;

uint64_t bs_module_version(const struct bs_module *module)
{
    return module->version;
}

static const char *name_at(const struct bs_module *module, uint64_t offset)
{
    return names[(module->version + offset) % (sizeof(names) / sizeof(names[0]))];
}

static int32_t frame_size_at(const struct bs_module *module, uint64_t offset)
{
    return (int32_t)((module->version + offset) % rule_count);
}

struct bs_code bs_module_code(struct bs_module *module, uint64_t file_offset)
{
    static struct bs_rule rule;
    questions++;
    rule.cfa.operand = frame_size_at(module, file_offset);
    return (struct bs_code){.name = name_at(module, file_offset), .rule = &rule};
}

static void pass(struct bs_code_cache *cache, struct bs_module modules[2])
{
    questions = 0;
    for (uint64_t i = 0; i < 2 * address_count; i++) {
        struct bs_module *module = &modules[i % 2];
        const struct bs_cached_code *code = bs_code_cache_find(cache, module, i / 2);
        if (code->name != name_at(module, i / 2) || code->rule->cfa.operand != frame_size_at(module, i / 2))
            exit(1);
        most_bytes = MAX(most_bytes, cache->capacity * sizeof(*cache->slots) + cache->rules.bytes);
    }
    printf("%zu ", (size_t)questions);
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    address_count = strtoull(words[1], NULL, 10);
    rule_count = strtoull(words[2], NULL, 10);
    struct bs_code_cache cache = {0};
    struct bs_module modules[] = {{1}, {2}};
    pass(&cache, modules);
    pass(&cache, modules);
    modules[0].version = 3;
    pass(&cache, modules);
    printf("%zu\n", most_bytes);
    bs_code_cache_free(&cache);
    return 0;
}
