#include "core/bpf/preempt_layout.h"

#include <bpf/btf.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* -1 if there is no such variable. Its type goes to `type`, unless that is NULL. */
static int64_t per_cpu_offset(const struct btf *btf, const char *name, const struct btf_type **type)
{
    int id = btf__find_by_name_kind(btf, ".data..percpu", BTF_KIND_DATASEC);
    const struct btf_type *section = id > 0 ? btf__type_by_id(btf, id) : NULL;
    for (int i = 0; section && i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *place = &btf_var_secinfos(section)[i];
        const struct btf_type *variable = btf__type_by_id(btf, place->type);
        if (strcmp(btf__name_by_offset(btf, variable->name_off), name) != 0)
            continue;
        if (type)
            *type = btf__type_by_id(btf, variable->type);
        return place->offset;
    }
    return -1;
}

#ifdef __x86_64__
/* In bytes, or -1. It looks into members without a name. */
static int64_t member_offset(const struct btf *btf, const struct btf_type *type, const char *name)
{
    for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        int64_t inner = strcmp(btf__name_by_offset(btf, member->name_off), name) == 0 ? 0 : -1;
        if (!member->name_off)
            inner = member_offset(btf, btf__type_by_id(btf, member->type), name);
        if (inner >= 0)
            return btf_member_bit_offset(type, i) / CHAR_BIT + inner;
    }
    return -1;
}

/* For BTF that has no variables, as that of Debian 11. Hidden addresses are all 0. */
static bool locate_by_symbols(struct preempt_layout *layout)
{
    uint64_t count = 0, run_queue = 0;
    char line[1024];
    FILE *symbols = fopen("/proc/kallsyms", "re");
    while (symbols && !(count && run_queue) && fgets(line, sizeof(line), symbols)) {
        if (strstr(line, " __preempt_count\n"))
            count = strtoull(line, NULL, 16);
        else if (strstr(line, " runqueues\n"))
            run_queue = strtoull(line, NULL, 16);
    }
    if (symbols)
        fclose(symbols);
    layout->from_run_queue = (int64_t)(count - run_queue);
    return count && run_queue;
}

/* From Linux 6.2 to 6.14, the count is a member of pcpu_hot. */
static bool locate_count(const struct btf *btf, struct preempt_layout *layout)
{
    const struct btf_type *hot_type = NULL;
    int64_t count = per_cpu_offset(btf, "__preempt_count", NULL);
    int64_t hot = per_cpu_offset(btf, "pcpu_hot", &hot_type);
    int64_t member = hot_type ? member_offset(btf, hot_type, "preempt_count") : -1;
    if (member >= 0)
        count = hot + member;
    int64_t run_queue = per_cpu_offset(btf, "runqueues", NULL);
    layout->from_run_queue = count - run_queue;
    return (count >= 0 && run_queue >= 0) || locate_by_symbols(layout);
}
#else
static bool locate_count(const struct btf *btf, struct preempt_layout *layout)
{
    layout->from_run_queue = 0;
    return btf;
}
#endif

int bs_preempt_layout_find(struct preempt_layout *layout, struct bs_error *error)
{
    struct btf *btf = btf__load_vmlinux_btf();
    bool is_found = btf && locate_count(btf, layout);
    /* Kernels that count how often interrupts were turned off do so in the byte that these masks had. */
    bool is_shifted = is_found && per_cpu_offset(btf, "local_interrupt_disable_state", NULL) >= 0;
    layout->hardirq_mask = is_shifted ? 0x0f000000 : 0x000f0000;
    layout->nmi_mask = is_shifted ? 0x70000000 : 0x00f00000;
    btf__free(btf);
    return is_found ? 0
                    : bs_fail(error, BS_UNSUPPORTED,
                              "this kernel does not let a probe tell interrupts from threads");
}
