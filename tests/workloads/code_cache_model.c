/*
 * Usage: code_cache_model ADDRESSES RULES [CHANGES]
 * Looks up so many addresses twice over, in each of two modules that have so many distinct rules, and once
 * more after the first has changed. Prints how often each pass had to ask a module, and the most bytes that
 * the cache took. A wrong answer ends it. With CHANGES, the last pass is the last of so many like it.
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

static struct bs_module modules[] = {{1}, {2}};
static const char names[][2] = {"a", "b", "c", "d", "e", "f", "g"};
static uint64_t address_count, rule_count, questions;
static size_t most_bytes;

uint64_t bs_module_version(const struct bs_module *module)
{
    return module->version;
}

bool bs_module_version_is_current(const struct bs_module *module, uint64_t version)
{
    (void)module;
    return version == modules[0].version || version == modules[1].version;
}

/* These modules have no source lines. */
uint32_t bs_id_set_intern(struct bs_id_set *set, struct bs_id_shape shape, const void *key)
{
    (void)set, (void)shape, (void)key;
    abort();
}

void bs_id_set_free(struct bs_id_set *set)
{
    (void)set;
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

static size_t pass(struct bs_code_cache *cache)
{
    questions = 0;
    for (uint64_t i = 0; i < 2 * address_count; i++) {
        struct bs_module *module = &modules[i % 2];
        const struct bs_cached_code *code = bs_code_cache_find(cache, module, i / 2);
        if (code->name != name_at(module, i / 2) || code->rule->cfa.operand != frame_size_at(module, i / 2))
            exit(1);
        most_bytes = MAX(most_bytes, cache->capacity * sizeof(*cache->slots) + cache->rules.bytes);
    }
    return questions;
}

int main(int count, char **words)
{
    if (count < 3)
        return 2;
    address_count = strtoull(words[1], NULL, 10);
    rule_count = strtoull(words[2], NULL, 10);
    struct bs_code_cache cache = {0};
    size_t first = pass(&cache), second = pass(&cache), last = 0;
    for (uint64_t i = 0; i < (count > 3 ? strtoull(words[3], NULL, 10) : 1); i++) {
        modules[0].version = 3 + i;
        last = pass(&cache);
    }
    printf("%zu %zu %zu %zu\n", first, second, last, most_bytes);
    bs_code_cache_free(&cache);
    return 0;
}
