#include "core/symbols/probed_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/symbols/debug_files.h"
#include "core/symbols/go_functions.h"
#include "core/system/descriptors.h"

#if defined(__x86_64__)
#define MACHINE EM_X86_64
#define MACHINE_NAME "x86-64"
#else
#define MACHINE EM_AARCH64
#define MACHINE_NAME "arm64"
#endif

int bs_probed_file_check_reads(const struct bs_probed_file *file, struct bs_error *error)
{
    bool has_failed = bs_is_shortage(errno) || errno == EIO || errno == ESTALE || errno == ENOTCONN;
    return has_failed ? bs_fail_errno(error, errno, "cannot read %s", file->name) : 0;
}

static int open_elf(struct bs_probed_file *file, const char *path, struct bs_error *error)
{
    struct stat status;
    errno = 0;
    file->fd = bs_process_root_open_file(NULL, path, BS_FOLLOW_LINKS, &status);
    if (file->fd < 0 && errno)
        return bs_fail_errno(error, errno, "cannot open %s", file->name);
    GElf_Ehdr header;
    if (file->fd < 0 || !(file->elf = bs_elf_open(file->fd)) || !gelf_getehdr(file->elf, &header) ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return bs_fail(error, BS_BAD_DATA, "%s is not an ELF executable or library", file->name);
    if (header.e_machine != MACHINE || header.e_ident[EI_CLASS] != ELFCLASS64)
        return bs_fail(error, BS_BAD_DATA, "%s is not built for " MACHINE_NAME, file->name);
    file->is_go = bs_go_module_exists(file->elf);
    return 0;
}

struct bs_probed_file *bs_probed_file_open(const char *path, const char *root, const char *name,
                                           struct bs_error *error)
{
    struct bs_probed_file *file = calloc(1, sizeof(*file));
    if (!file) {
        bs_fail_memory(error);
        return NULL;
    }
    file->fd = file->debug_fd = file->shared_dwarf_fd = file->root.fd = -1;
    snprintf(file->name, sizeof(file->name), "%s", name);
    int result = root && bs_process_root_open(&file->root, root) < 0
                     ? bs_fail_errno(error, errno, "cannot open %s", root)
                     : open_elf(file, path, error);
    if (bs_probed_file_check_reads(file, error) == 0 && result == 0)
        return file;
    bs_probed_file_close(file);
    return NULL;
}

void bs_probed_file_close(struct bs_probed_file *file)
{
    dwarf_end(file->dwarf);
    dwarf_end(file->shared_dwarf);
    bs_cfi_free(&file->cfi);
    bs_elf_symbols_free(&file->extents);
    elf_end(file->debug_elf);
    elf_end(file->elf);
    bs_close(&file->shared_dwarf_fd);
    bs_close(&file->debug_fd);
    bs_close(&file->fd);
    bs_close(&file->root.fd);
    free(file);
}

Elf *bs_probed_file_debug(struct bs_probed_file *file)
{
    if (!file->has_searched) {
        struct bs_binary binary = {file->name, &file->root, bs_elf_build_id(file->elf),
                                   bs_elf_debug_link(file->elf)};
        file->debug_fd = bs_debug_files_find(NULL, &binary);
        file->debug_elf = file->debug_fd >= 0 ? bs_elf_open(file->debug_fd) : NULL;
        file->has_searched = true;
    }
    return file->debug_elf;
}

Elf *bs_probed_file_symbols(struct bs_probed_file *file)
{
    return bs_elf_section(file->elf, ".symtab") || !bs_probed_file_debug(file) ? file->elf : file->debug_elf;
}

const struct bs_go_module *bs_probed_file_stripped_go(struct bs_probed_file *file)
{
    if (!file->has_go && file->is_go && !bs_elf_section(bs_probed_file_symbols(file), ".symtab"))
        file->go = bs_go_module_read(file->elf);
    file->has_go = true;
    return &file->go;
}

int64_t bs_probed_file_offset(const struct bs_probed_file *file, uint64_t address, uint64_t size,
                              unsigned flags)
{
    GElf_Phdr segment;
    if (address >= BS_MAX_FILE_ADDRESS || size >= BS_MAX_FILE_ADDRESS)
        return -1;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & flags) == flags && address >= segment.p_vaddr &&
            address - segment.p_vaddr + size <= segment.p_filesz && segment.p_offset < BS_MAX_FILE_ADDRESS)
            return (int64_t)(address - segment.p_vaddr + segment.p_offset);
    return -1;
}

int bs_probed_file_read_code(const struct bs_probed_file *file, uint64_t address, size_t size, bs_bytes *code,
                             struct bs_error *error)
{
    int64_t offset = bs_probed_file_offset(file, address, size, PF_X);
    if (offset >= 0 && bs_bytes_reserve(code, size, error) < 0)
        return -1;
    if (offset < 0 || pread(file->fd, code->items, size, offset) != (ssize_t)size)
        return bs_fail(error, BS_BAD_DATA, "%s has no code at 0x%llx", file->name,
                       (unsigned long long)address);
    code->count = size;
    return 0;
}

static struct bs_cfi *cfi_of(struct bs_probed_file *file)
{
    if (!file->has_cfi)
        bs_cfi_read(&file->cfi, file->elf);
    file->has_cfi = true;
    return &file->cfi;
}

static bool find_go_extent(struct bs_probed_file *file, uint64_t address, struct bs_extent *extent)
{
    struct bs_go_function function;
    if (!bs_go_function_find(bs_probed_file_stripped_go(file), address, &function))
        return false;
    *extent = (struct bs_extent){function.start, function.size, function.name};
    return true;
}

bool bs_probed_file_extent(struct bs_probed_file *file, uint64_t address, struct bs_extent *extent)
{
    if (!file->has_extents)
        bs_elf_symbols_read(&file->extents, bs_probed_file_symbols(file));
    file->has_extents = true;
    *extent = (struct bs_extent){0};
    return (bs_elf_symbols_extent(&file->extents, address, extent) || find_go_extent(file, address, extent) ||
            bs_cfi_extent(cfi_of(file), address, &extent->start, &extent->size)) &&
           bs_probed_file_offset(file, extent->start, extent->size, PF_X) >= 0;
}

const struct bs_rule *bs_probed_file_rule(struct bs_probed_file *file, uint64_t address)
{
    return bs_cfi_find(cfi_of(file), address);
}
