#include "core/symbols/kernel_functions.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define FOLDER "/sys/kernel/btf/"

struct bs_kernel_functions {
    struct btf *kernel, *module;
};

struct bs_kernel_functions *bs_kernel_functions_open(const char *module, struct bs_error *error)
{
    struct bs_kernel_functions *functions = calloc(1, sizeof(*functions));
    if (!functions) {
        bs_fail_memory(error);
        return NULL;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof(path), FOLDER "%s", module ? module : "vmlinux");
    functions->kernel = btf__parse_raw(FOLDER "vmlinux");
    if (functions->kernel && (!module || (functions->module = btf__parse_raw_split(path, functions->kernel))))
        return functions;
    bs_fail_errno(error, errno, "cannot read %s", path);
    bs_kernel_functions_close(functions);
    return NULL;
}

void bs_kernel_functions_close(struct bs_kernel_functions *functions)
{
    btf__free(functions->module);
    btf__free(functions->kernel);
    free(functions);
}

static const struct btf *btf_of(const struct bs_kernel_functions *functions)
{
    return functions->module ? functions->module : functions->kernel;
}

const char *bs_kernel_functions_next(const struct bs_kernel_functions *functions, const char *glob,
                                     uint32_t *id)
{
    const struct btf *btf = btf_of(functions);
    if (*id == 0 && functions->module)
        *id = btf__type_cnt(functions->kernel) - 1;
    for (uint32_t count = btf__type_cnt(btf); ++*id < count;) {
        const struct btf_type *type = btf__type_by_id(btf, *id);
        const char *name = btf_is_func(type) ? btf__name_by_offset(btf, type->name_off) : NULL;
        if (name && fnmatch(glob, name, 0) == 0)
            return name;
    }
    return NULL;
}

static void read_type(const struct btf *btf, uint32_t id, struct bs_parameter *value)
{
    int resolved = btf__resolve_type(btf, id);
    if (resolved <= 0) {
        value->class = BS_VALUE_VOID;
        return;
    }
    const struct btf_type *type = btf__type_by_id(btf, resolved);
    value->size = (uint32_t)btf__resolve_size(btf, resolved);
    if (btf_is_ptr(type))
        value->class = BS_VALUE_ADDRESS;
    else if (btf_is_int(type))
        value->class = btf_int_encoding(type) & BTF_INT_SIGNED ? BS_VALUE_SIGNED : BS_VALUE_UNSIGNED;
    else if (btf_is_any_enum(type))
        value->class = btf_kflag(type) ? BS_VALUE_SIGNED : BS_VALUE_UNSIGNED;
}

bool bs_kernel_functions_signature(const struct bs_kernel_functions *functions, uint32_t id,
                                   struct bs_signature *signature)
{
    const struct btf *btf = btf_of(functions);
    const struct btf_type *function = btf__type_by_id(btf, id);
    const struct btf_type *type =
        function && btf_is_func(function) ? btf__type_by_id(btf, function->type) : NULL;
    if (!type || !btf_is_func_proto(type))
        return false;
    *signature = (struct bs_signature){0};
    read_type(btf, type->type, &signature->result);
    const struct btf_param *declared = btf_params(type);
    for (; signature->count < btf_vlen(type) && signature->count < BS_MAX_PARAMETERS && declared->type;
         declared++) {
        struct bs_parameter *parameter = &signature->parameters[signature->count++];
        parameter->name = declared->name_off ? btf__name_by_offset(btf, declared->name_off) : NULL;
        read_type(btf, declared->type, parameter);
    }
    signature->has_more = signature->count < btf_vlen(type);
    return true;
}
