#include "core/bpf/program_names.h"

#include <bpf/bpf.h>
#include <string.h>

enum {
    FEWEST_TO_PRUNE = 256
};

struct name_key {
    uint32_t program, index;
    uint64_t load_time; /* ids start over after 2^31 loads */
};

struct known_name {
    struct name_key key;
    char text[];
};

static bool is_loaded(uint32_t id)
{
    uint32_t next;
    return bpf_prog_get_next_id(id - 1, &next) == 0 && next == id;
}

static void forget_unloaded(struct bs_program_names *names)
{
    struct known_name *known;
    BS_HASH_TABLE_FOR_EACH (&names->table, known) {
        if (!is_loaded(known->key.program))
            bs_hash_table_remove(&names->table, known, sizeof(*known) + strlen(known->text) + 1);
    }
    names->kept = names->table.count;
}

const char *bs_program_names_get(struct bs_program_names *names, const struct bs_program *program,
                                 uint32_t index, struct bs_btf_cache *cache)
{
    struct name_key key = {program->info.id, index, program->info.load_time};
    struct known_name *known = bs_hash_table_find(&names->table, &key, sizeof(key));
    if (known)
        return known->text;
    const char *name = index == BS_KERNEL_TARGET ? bs_program_kernel_target(program, cache)
                                                 : bs_program_function_name(program, index, cache);
    if (!name)
        return NULL;
    if (names->table.count >= 2 * names->kept + FEWEST_TO_PRUNE)
        forget_unloaded(names);
    size_t size = strlen(name) + 1;
    /* Without memory, the name is only read again next time. */
    known = bs_hash_table_add(&names->table, &key, sizeof(key), size, SIZE_MAX);
    if (known)
        memcpy(known->text, name, size);
    return name;
}

void bs_program_names_free(struct bs_program_names *names)
{
    bs_hash_table_free(&names->table);
}
