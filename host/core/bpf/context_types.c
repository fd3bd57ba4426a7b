#include "core/bpf/context_types.h"

#include <bpf/btf.h>
#include <errno.h>

#include "core/bpf/program.h"
#include "core/system/kernel_error.h"

struct btf *bs_context_types_of_kernel(const char *name, uint32_t *type, struct bs_error *error)
{
    struct btf *btf = btf__load_vmlinux_btf();
    if (!btf) {
        bs_fail_kernel(error, errno, BS_NEEDS_BPF, "cannot find the fields of struct %s", name);
        return NULL;
    }
    int found = btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT);
    if (found > 0) {
        *type = found;
        return btf;
    }
    btf__free(btf);
    bs_fail(error, BS_UNSUPPORTED, "the kernel's BTF has no struct %s", name);
    return NULL;
}

/* The kernel has checked this BTF, so every id in it is valid. Returns 0 for void. */
static uint32_t target_of_parameter(const struct btf *btf, uint32_t function)
{
    const struct btf_type *prototype = btf__type_by_id(btf, btf__type_by_id(btf, function)->type);
    int parameter = btf_vlen(prototype) ? btf__resolve_type(btf, btf_params(prototype)->type) : 0;
    if (parameter <= 0 || !btf_is_ptr(btf__type_by_id(btf, parameter)))
        return 0;
    int target = btf__resolve_type(btf, btf__type_by_id(btf, parameter)->type);
    return target > 0 && btf_is_composite(btf__type_by_id(btf, target)) ? target : 0;
}

struct btf *bs_context_types_of_program(uint32_t id, uint32_t *type, struct bs_error *error)
{
    struct bs_program program;
    if (bs_program_describe(id, &program, error) < 0)
        return NULL;
    struct btf *btf = NULL;
    if (program.info.nr_func_info > 0 && !(btf = btf__load_from_kernel_by_id(program.info.btf_id))) {
        bs_fail_kernel(error, errno, BS_NEEDS_SYS_ADMIN, "cannot read the BTF of program %u", id);
        return NULL;
    }
    *type = btf ? target_of_parameter(btf, program.functions[0].type_id) : 0;
    if (*type)
        return btf;
    btf__free(btf);
    bs_fail(error, BS_BAD_DATA,
            "the context of %s has no fields: its BTF does not say that it takes a pointer to a struct",
            program.info.name);
    return NULL;
}

void bs_context_types_free(struct btf *btf)
{
    btf__free(btf);
}
