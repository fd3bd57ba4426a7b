#include "core/bpf/program_names.h"

#include <string.h>

const char *bs_program_names_get(struct bs_program_names *names, const struct bs_program *program,
                                 uint32_t index, struct bs_btf_cache *cache)
{
    const struct bpf_prog_info *info = &program->info;
    struct bs_known_name *set = names->sets[(info->id + index) % BS_NAME_SETS], *oldest = set;
    for (struct bs_known_name *known = set; known < set + BS_NAMES_IN_SET; known++) {
        if (known->program == info->id && known->index == index && known->load_time == info->load_time) {
            known->last_use = ++names->uses;
            return known->text;
        }
        if (known->last_use < oldest->last_use)
            oldest = known;
    }
    const char *name = index == BS_KERNEL_TARGET ? bs_program_kernel_target(program, cache)
                                                 : bs_program_function_name(program, index, cache);
    if (name && strlen(name) < sizeof(oldest->text)) {
        *oldest = (struct bs_known_name){info->id, index, info->load_time, ++names->uses, ""};
        memcpy(oldest->text, name, strlen(name));
    }
    return name;
}
