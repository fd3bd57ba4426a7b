#include "core/symbols/modules.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <string.h>

#include "core/symbols/cfi.h"
#include "core/symbols/elf_symbols.h"
#include "core/system/descriptors.h"

enum {
    MAX_IDLE_MODULES = 64,
    MAX_SEGMENTS = 16,
    /* Holding a file open does not keep `cp` from overwriting it, so one this small is read at once. */
    SMALL_FILE_BYTES = 256 << 10,
    ENTRY_CODE_BYTES = 128,
    /* arm64's PLT opens with the way into the dynamic linker, which pushes registers. */
    PLT_HEADER_BYTES = 32,
};

/* One version of one file. For the vDSO, nothing is set. */
struct identity {
    uint64_t device, inode, size;
    struct timespec changed;
};

struct segment {
    uint64_t offset, size, address;
};

struct bs_module {
    struct identity identity; /* the key */
    uint64_t last_use, version;
    unsigned users;
    struct bs_binary binary;

    int fd; /* until it has been read */
    struct stat status;
    bool is_read, has_searched;
    Elf *elf, *debug_elf;
    struct segment segments[MAX_SEGMENTS];
    size_t segment_count;
    uint64_t entry, stubs_start, stubs_limit;
    struct bs_elf_symbols functions, debug_functions;
    struct bs_cfi cfi;
};

static struct bs_build_id read_build_id(int fd, bool *is_elf)
{
    Elf *elf = bs_elf_open(fd);
    struct bs_build_id id = elf ? bs_elf_build_id(elf) : (struct bs_build_id){""};
    *is_elf = elf != NULL;
    elf_end(elf);
    return id;
}

static void forget_contents(struct bs_module *module)
{
    bs_elf_symbols_free(&module->functions);
    bs_cfi_free(&module->cfi);
    elf_end(module->elf);
    module->elf = NULL;
    module->binary.debug_link = NULL;
    module->segment_count = 0;
}

static void read_segments(struct bs_module *module)
{
    GElf_Ehdr header;
    GElf_Phdr segment;
    module->entry = gelf_getehdr(module->elf, &header) ? header.e_entry : 0;
    for (int i = 0; module->segment_count < MAX_SEGMENTS && gelf_getphdr(module->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            module->segments[module->segment_count++] =
                (struct segment){segment.p_offset, segment.p_filesz, segment.p_vaddr};
}

static void find_stubs(struct bs_module *module)
{
    GElf_Shdr header;
    if (!gelf_getshdr(bs_elf_section(module->elf, ".plt"), &header))
        return;
    module->stubs_start = header.sh_addr + PLT_HEADER_BYTES;
    module->stubs_limit = header.sh_addr + header.sh_size;
}

static bool was_overwritten(const struct bs_module *module)
{
    struct stat now;
    if (fstat(module->fd, &now) < 0 || now.st_size != module->status.st_size)
        return true;
    if (memcmp(&now.st_mtim, &module->status.st_mtim, sizeof(now.st_mtim)) == 0)
        return false;
    bool is_elf;
    const char *id = module->binary.build_id.text;
    return !id[0] || strcmp(read_build_id(module->fd, &is_elf).text, id) != 0;
}

/* Takes all that is needed from the file, and closes it. */
static void read_contents(struct bs_module *module)
{
    module->elf = module->fd >= 0 ? bs_elf_open(module->fd) : NULL;
    if (module->elf) {
        read_segments(module);
        find_stubs(module);
        module->binary.debug_link = dwelf_elf_gnu_debuglink(module->elf, &module->binary.debug_crc);
        bs_elf_symbols_read(&module->functions, module->elf);
        bs_cfi_read(&module->cfi, module->elf);
        elf_cntl(module->elf, ELF_C_FDDONE);
        if (was_overwritten(module))
            forget_contents(module);
    }
    bs_close(&module->fd);
}

static void read_module(struct bs_modules *modules, struct bs_module *module)
{
    module->is_read = true;
    module->version = ++modules->last_version;
    read_contents(module);
    if (module->elf || !module->binary.build_id.text[0])
        return;
    module->fd = bs_debug_files_find_copy(&modules->search, &module->binary);
    if (module->fd >= 0 && fstat(module->fd, &module->status) < 0)
        bs_close(&module->fd);
    read_contents(module);
}

static void read_debug_file(struct bs_modules *modules, struct bs_module *module)
{
    module->has_searched = true;
    module->version = ++modules->last_version;
    int fd = bs_debug_files_find(&modules->search, &module->binary);
    module->debug_elf = fd >= 0 ? bs_elf_open(fd) : NULL;
    if (module->debug_elf) {
        bs_elf_symbols_read(&module->debug_functions, module->debug_elf);
        elf_cntl(module->debug_elf, ELF_C_FDDONE);
    }
    bs_close(&fd);
}

static void remove_module(struct bs_modules *modules, struct bs_module *module)
{
    forget_contents(module);
    bs_elf_symbols_free(&module->debug_functions);
    elf_end(module->debug_elf);
    bs_close(&module->fd);
    bs_process_root_release(module->binary.root);
    free(module->binary.path);
    bs_hash_table_remove(&modules->table, module, sizeof(*module));
}

static struct bs_module *find(struct bs_modules *modules, const struct identity *identity)
{
    return bs_hash_table_find(&modules->table, identity, sizeof(*identity));
}

static struct bs_module *add(struct bs_modules *modules, const struct identity *identity, const char *path,
                             const struct bs_build_id *build_id, struct bs_error *error)
{
    size_t extra = sizeof(struct bs_module) - sizeof(*identity);
    struct bs_module *module =
        bs_hash_table_add(&modules->table, identity, sizeof(*identity), extra, SIZE_MAX);
    if (module) {
        module->fd = -1;
        module->binary = (struct bs_binary){.path = strdup(path), .build_id = *build_id};
        if (module->binary.path)
            return module;
        remove_module(modules, module);
    }
    bs_fail_memory(error);
    return NULL;
}

/* Takes `fd`. Leaves `*found` NULL if the file is no ELF file. */
static int take_file(struct bs_modules *modules, const struct bs_mapped *mapped,
                     const struct identity *identity, int fd, const struct stat *status,
                     struct bs_module **found, struct bs_error *error)
{
    struct bs_module *module = find(modules, identity);
    bool is_elf = true;
    struct bs_build_id id = module ? module->binary.build_id : read_build_id(fd, &is_elf);
    if (is_elf && !module && (module = add(modules, identity, mapped->path, &id, error))) {
        module->fd = fd;
        module->status = *status;
        fd = -1;
        if (status->st_size <= SMALL_FILE_BYTES)
            read_module(modules, module);
    }
    bs_close(&fd);
    *found = module;
    return is_elf && !module ? -1 : 0;
}

static int find_vdso(struct bs_modules *modules, const struct bs_mapped *mapped, struct bs_module **found,
                     struct bs_error *error)
{
    static const struct identity identity;
    struct stat status;
    if (mapped->start <= UINT32_MAX || (*found = find(modules, &identity)))
        return 0;
    int fd = bs_mapped_file_open_vdso(&status);
    return fd < 0 ? 0 : take_file(modules, mapped, &identity, fd, &status, found, error);
}

static int find_file(struct bs_modules *modules, const struct bs_mapped *mapped,
                     const struct bs_process_root *root, struct bs_module **found, struct bs_error *error)
{
    for (enum bs_way way = 0; way < BS_WAYS && !*found; way++) {
        struct stat status;
        int fd = bs_mapped_file_open(mapped, root, way, &status);
        if (fd < 0)
            continue;
        struct identity identity;
        memset(&identity, 0, sizeof(identity));
        identity.device = status.st_dev;
        identity.inode = status.st_ino;
        identity.size = (uint64_t)status.st_size;
        identity.changed = status.st_ctim;
        if (take_file(modules, mapped, &identity, fd, &status, found, error) < 0)
            return -1;
    }
    return 0;
}

int bs_modules_acquire(struct bs_modules *modules, const struct bs_mapped *mapped,
                       struct bs_process_root *root, struct bs_module **module, struct bs_error *error)
{
    *module = NULL;
    if (strcmp(mapped->path, "[vdso]") == 0 && find_vdso(modules, mapped, module, error) < 0)
        return -1;
    if (mapped->inode && find_file(modules, mapped, root, module, error) < 0)
        return -1;
    if (!*module)
        return 0;
    if ((*module)->users++ == 0) {
        bs_process_root_release((*module)->binary.root);
        (*module)->binary.root = bs_process_root_share(root);
    }
    (*module)->last_use = ++modules->uses;
    return 0;
}

struct bs_module *bs_module_share(struct bs_module *module)
{
    if (module)
        module->users++;
    return module;
}

void bs_module_release(struct bs_module *module)
{
    if (module)
        module->users--;
}

/* Of the idle modules and one more, removes that which was used longest ago. */
static void remove_oldest(struct bs_modules *modules, struct bs_module *idle[MAX_IDLE_MODULES],
                          struct bs_module *another)
{
    struct bs_module **oldest = &another;
    for (size_t i = 0; i < MAX_IDLE_MODULES; i++)
        if (idle[i]->last_use < (*oldest)->last_use)
            oldest = &idle[i];
    remove_module(modules, *oldest);
    *oldest = another;
}

void bs_modules_trim(struct bs_modules *modules)
{
    struct bs_module *module, *idle[MAX_IDLE_MODULES];
    size_t idle_count = 0;
    BS_HASH_TABLE_FOR_EACH (&modules->table, module) {
        if (module->users)
            continue;
        /* A descriptor would keep a file system from being unmounted. */
        bs_process_root_release(module->binary.root);
        module->binary.root = NULL;
        if (!module->elf)
            remove_module(modules, module);
        else if (idle_count < MAX_IDLE_MODULES)
            idle[idle_count++] = module;
        else
            remove_oldest(modules, idle, module);
    }
}

void bs_modules_free(struct bs_modules *modules)
{
    struct bs_module *module;
    BS_HASH_TABLE_FOR_EACH (&modules->table, module)
        remove_module(modules, module);
    bs_hash_table_free(&modules->table);
    bs_process_root_release(modules->search.symfs);
}

static struct bs_code code_at(struct bs_modules *modules, struct bs_module *module, uint64_t address)
{
    const char *name = bs_elf_symbols_find(&module->functions, address);
    if (!name && !module->has_searched)
        read_debug_file(modules, module);
    return (struct bs_code){
        .name = name ? name : bs_elf_symbols_find(&module->debug_functions, address),
        .rule = bs_cfi_find(&module->cfi, address),
        .is_entry = address - module->entry < ENTRY_CODE_BYTES,
        .is_stub = address >= module->stubs_start && address < module->stubs_limit,
    };
}

struct bs_code bs_module_code(struct bs_modules *modules, struct bs_module *module, uint64_t file_offset)
{
    if (!module->is_read)
        read_module(modules, module);
    for (size_t i = 0; i < module->segment_count; i++) {
        const struct segment *segment = &module->segments[i];
        if (file_offset - segment->offset < segment->size)
            return code_at(modules, module, file_offset - segment->offset + segment->address);
    }
    return (struct bs_code){0};
}

const char *bs_module_build_id(const struct bs_module *module)
{
    return module->binary.build_id.text[0] ? module->binary.build_id.text : NULL;
}

uint64_t bs_module_version(const struct bs_module *module)
{
    return module->version;
}
