#include "core/bpf/program.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/system/descriptors.h"
#include "core/system/files.h"
#include "core/system/kernel_error.h"

/* Newer than the headers that we build with. */
enum {
    PROGRAM_TYPE_NETFILTER = 32
};

static int list_ids_after(uint32_t id, int (*next)(uint32_t, uint32_t *), bs_ids *ids, struct bs_error *error)
{
    while (next(id, &id) == 0) {
        uint32_t *slot = BS_PUSH(ids, error);
        if (!slot)
            return -1;
        *slot = id;
    }
    return errno == ENOENT ? 0 : bs_fail_kernel(error, errno, BS_NEEDS_SYS_ADMIN, "cannot list BPF programs");
}

int bs_list_ids(int (*next)(uint32_t, uint32_t *), bs_ids *ids, struct bs_error *error)
{
    return list_ids_after(0, next, ids, error);
}

int bs_program_ids(uint32_t after, bs_ids *ids, struct bs_error *error)
{
    return list_ids_after(after, bpf_prog_get_next_id, ids, error);
}

int64_t bs_program_id(int fd, struct bs_error *error)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0)
        return bs_fail_errno(error, errno, "cannot read a BPF program's id");
    return info.id;
}

int bs_program_open(uint32_t id, struct bs_error *error)
{
    int fd = bpf_prog_get_fd_by_id(id);
    if (fd == -ENOENT)
        return bs_fail(error, BS_NOT_FOUND, "no BPF program has the id %u", id);
    return fd >= 0 ? fd : bs_fail_kernel(error, fd, BS_NEEDS_SYS_ADMIN, "cannot open BPF program %u", id);
}

/* Returns the size of what the kernel filled in, or -1. */
static int query(uint32_t id, struct bpf_prog_info *info, struct bs_error *error)
{
    int fd = bs_program_open(id, error);
    if (fd < 0)
        return -1;
    uint32_t size = sizeof(*info);
    int result = bpf_obj_get_info_by_fd(fd, info, &size);
    bs_close(&fd);
    return result < 0 ? bs_fail_errno(error, result, "cannot read BPF program %u", id) : (int)size;
}

int bs_program_describe(uint32_t id, struct bs_program *program, struct bs_error *error)
{
    program->info = (struct bpf_prog_info){
        .nr_map_ids = BS_MAX_PROGRAM_MAPS,
        .map_ids = (uintptr_t)program->map_ids,
        .nr_func_info = BS_MAX_PROGRAM_FUNCTIONS,
        .func_info_rec_size = sizeof(program->functions[0]),
        .func_info = (uintptr_t)program->functions,
    };
    int size = query(id, &program->info, error);
    if (size < 0)
        return -1;
    program->info_size = size;
    if (program->info.nr_map_ids > BS_MAX_PROGRAM_MAPS)
        program->info.nr_map_ids = BS_MAX_PROGRAM_MAPS;
    if (program->info.nr_func_info > BS_MAX_PROGRAM_FUNCTIONS)
        program->info.nr_func_info = BS_MAX_PROGRAM_FUNCTIONS;
    return 0;
}

static const char *type_name(const struct btf *btf, uint32_t type_id)
{
    const struct btf_type *type = btf ? btf__type_by_id(btf, type_id) : NULL;
    return type ? btf__name_by_offset(btf, type->name_off) : NULL;
}

static const struct btf *load_btf(struct bs_btf_cache *cache, uint32_t id, struct btf *base)
{
    if (cache->id != id) {
        btf__free(cache->btf);
        cache->btf = btf__load_from_kernel_by_id_split(id, base);
        cache->id = id;
    }
    return cache->btf;
}

const char *bs_program_function_name(const struct bs_program *program, uint32_t index,
                                     struct bs_btf_cache *cache)
{
    if (index >= program->info.nr_func_info)
        return NULL;
    return type_name(load_btf(cache, program->info.btf_id, NULL), program->functions[index].type_id);
}

bool bs_program_may_have_callbacks(const struct bs_program *program, struct bs_btf_cache *cache)
{
    /* A callback is a function of its own, and its timer lies in a map. */
    if (program->info.nr_func_info < 2 || program->info.nr_map_ids == 0)
        return false;
    const struct btf *btf = load_btf(cache, program->info.btf_id, NULL);
    return !btf || btf__find_by_name_kind(btf, "bpf_timer", BTF_KIND_STRUCT) > 0 ||
           btf__find_by_name_kind(btf, "bpf_wq", BTF_KIND_STRUCT) > 0;
}

const struct btf *bs_kernel_btf(uint32_t object_id, uint32_t type_id, struct bs_btf_cache *cache)
{
    if (!cache->kernel)
        cache->kernel = btf__load_vmlinux_btf();
    if (!cache->kernel || type_id < btf__type_cnt(cache->kernel))
        return cache->kernel;
    return load_btf(cache, object_id, cache->kernel);
}

const char *bs_kernel_function_name(uint32_t object_id, uint32_t type_id, struct bs_btf_cache *cache)
{
    return type_name(bs_kernel_btf(object_id, type_id, cache), type_id);
}

const char *bs_program_kernel_target(const struct bs_program *program, struct bs_btf_cache *cache)
{
    uint32_t object_id = program->info.attach_btf_obj_id;
    return object_id ? bs_kernel_function_name(object_id, program->info.attach_btf_id, cache) : NULL;
}

void bs_btf_cache_clear(struct bs_btf_cache *cache)
{
    btf__free(cache->btf);
    btf__free(cache->kernel);
    *cache = (struct bs_btf_cache){0};
}

static bool calls(const struct bpf_insn *code, size_t first, size_t end, bool tail)
{
    for (size_t i = first; i < end; i++) {
        bool is_tail_call = code[i].src_reg == 0 && code[i].imm == BPF_FUNC_tail_call;
        if (code[i].code == (BPF_JMP | BPF_CALL) &&
            (tail ? is_tail_call : code[i].src_reg == BPF_PSEUDO_CALL))
            return true;
    }
    return false;
}

int bs_program_may_tail_call(const struct bs_program *program, uint32_t index, struct bs_error *error)
{
    size_t length = program->info.xlated_prog_len / sizeof(struct bpf_insn);
    if (length == 0 || index == 0 || index >= program->info.nr_func_info)
        return 1;
    struct bpf_insn *code = calloc(length, sizeof(*code));
    if (!code)
        return bs_fail_memory(error);

    struct bpf_prog_info info = {.xlated_prog_len = length * sizeof(*code),
                                 .xlated_prog_insns = (uintptr_t)code};
    int result = query(program->info.id, &info, error);
    if (result >= 0) {
        size_t first = program->functions[index].insn_off;
        size_t end = index + 1 < program->info.nr_func_info ? program->functions[index + 1].insn_off : length;
        result =
            !info.xlated_prog_insns || end > length || calls(code, first, end, true) ||
            (calls(code, first, end, false) && calls(code, program->functions[1].insn_off, length, true));
    }
    free(code);
    return result;
}

int bs_pinned_id(const char *path, uint32_t flags, const char *field, uint32_t *id, struct bs_error *error)
{
    struct stat status;
    if (bs_file_status(path, &status, error) < 0)
        return -1;
    LIBBPF_OPTS(bpf_obj_get_opts, options, .file_flags = flags);
    int fd = bpf_obj_get_opts(path, &options);
    bool is_no_pin = fd == -EACCES && access(path, flags & BPF_F_RDONLY ? R_OK : R_OK | W_OK) == 0;
    bool is_link = fd == -EINVAL && flags; /* which takes none */
    if (fd < 0 && !is_no_pin && !is_link)
        return bs_fail_kernel(error, fd, BS_NEEDS_SYS_ADMIN, "cannot open the pin %s", path);

    char name[64], line[256];
    snprintf(name, sizeof(name), "/proc/self/fdinfo/%d", fd);
    FILE *details = fopen(name, "re");
    *id = 0;
    while (details && fgets(line, sizeof(line), details))
        if (strncmp(line, field, strlen(field)) == 0)
            *id = strtoul(line + strlen(field), NULL, 10);
    if (details)
        fclose(details);
    bs_close(&fd);
    return 0;
}

int bs_program_pinned(const char *path, uint32_t *id, struct bs_error *error)
{
    /* Programs and links both have this field, and maps do not. */
    if (bs_pinned_id(path, 0, "prog_id:", id, error) < 0)
        return -1;
    return *id ? 0 : bs_fail(error, BS_BAD_DATA, "%s is not a pinned BPF program or link", path);
}

const char *bs_program_type_name(uint32_t type)
{
    return type == PROGRAM_TYPE_NETFILTER ? "netfilter" : libbpf_bpf_prog_type_str(type);
}
