#include "core/symbols/modules.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/symbols/module_state.h"
#include "core/system/descriptors.h"

enum {
    MAX_IDLE_MODULES = 64
};

/* The module that was last found for a mapping with these numbers, which need not be those of stat(2). */
struct recent_module {
    struct mapped_numbers {
        uint64_t device, inode;
    } numbers;
    struct bs_module *module;
};

int bs_modules_open(struct bs_modules *modules, struct bs_requests *requests, const char *symfs,
                    struct bs_error *error)
{
    *modules = (struct bs_modules){.requests = requests};
    TAILQ_INIT(&modules->released.items);
    TAILQ_INIT(&modules->idle.items);
    struct bs_process_root root;
    if (symfs && (bs_process_root_open(&root, symfs) < 0 || !(modules->symfs = bs_process_root_keep(root))))
        return bs_fail_errno(error, errno, "cannot look for symbols in %s", symfs);
    return 0;
}

static void move_to(struct bs_module *module, struct bs_module_queue *queue)
{
    if (module->queue) {
        TAILQ_REMOVE(&module->queue->items, module, link);
        module->queue->count--;
    }
    if ((module->queue = queue)) {
        TAILQ_INSERT_TAIL(&queue->items, module, link);
        queue->count++;
    }
}

struct bs_module *bs_module_share(struct bs_module *module)
{
    if (module && module->users++ == 0)
        move_to(module, NULL);
    return module;
}

void bs_module_release(struct bs_module *module)
{
    if (module && --module->users == 0)
        move_to(module, &module->modules->released);
}

static struct recent_module *find_recent(struct bs_modules *modules, const struct bs_mapped *mapped)
{
    struct mapped_numbers numbers = {mapped->device, mapped->inode};
    return bs_hash_table_find(&modules->recent, &numbers, sizeof(numbers));
}

static void drop_recent(struct bs_module *module)
{
    struct recent_module *recent = find_recent(module->modules, &module->mapped);
    if (recent && recent->module == module)
        bs_hash_table_remove(&module->modules->recent, recent, sizeof(*recent));
}

static void make_recent(struct bs_module *module, const struct bs_mapped *mapped)
{
    drop_recent(module);
    struct mapped_numbers numbers = {module->mapped.device = mapped->device,
                                     module->mapped.inode = mapped->inode};
    struct recent_module *recent = bs_hash_table_add(&module->modules->recent, &numbers, sizeof(numbers),
                                                     sizeof(*recent) - sizeof(numbers), SIZE_MAX);
    if (recent)
        recent->module = module;
}

static void set_root(struct bs_process_root **slot, struct bs_process_root *root)
{
    bs_process_root_share(root);
    bs_process_root_release(*slot);
    *slot = root;
}

/* A version that cannot be listed for want of memory only leaves the cache early. */
void bs_module_set_version(struct bs_module *module, uint64_t version)
{
    struct bs_hash_table *versions = &module->modules->versions;
    uint64_t *listed = bs_hash_table_find(versions, &module->version, sizeof(version));
    if (listed)
        bs_hash_table_remove(versions, listed, sizeof(version));
    if ((module->version = version))
        bs_hash_table_add(versions, &version, sizeof(version), 0, SIZE_MAX);
}

/* Even a handle keeps a file system from being unmounted. */
static void let_go_of_files(struct bs_module *module)
{
    bs_close(&module->handle);
    bs_close(&module->debug_handle);
    set_root(&module->root, NULL);
}

static void free_members(struct bs_module *module)
{
    bs_elf_contents_free(&module->contents);
    bs_elf_contents_free(&module->debug);
    bs_hash_table_free(&module->stub_names.by_slot);
    bs_dwarf_lines_free(module->lines);
    module->modules->line_bytes -= module->line_bytes;
    let_go_of_files(module);
    free((char *)module->mapped.path);
}

static void remove_module(struct bs_module *module)
{
    move_to(module, NULL);
    drop_recent(module);
    bs_module_set_version(module, 0);
    bs_module_release(module->found);
    free_members(module);
    bs_hash_table_remove(&module->modules->table, module, sizeof(*module));
}

/* The module of that identity, with one more user. A new one is at `step`. */
static struct bs_module *get(struct bs_modules *modules, const struct identity *identity,
                             const struct bs_mapped *mapped, enum module_step step, struct bs_error *error)
{
    size_t extra = sizeof(struct bs_module) - sizeof(*identity);
    struct bs_module *module =
        bs_hash_table_add(&modules->table, identity, sizeof(*identity), extra, SIZE_MAX);
    if (module && !module->modules) {
        module->modules = modules;
        module->step = step;
        module->handle = module->debug_handle = -1;
        module->mapped = *mapped;
        if (!(module->mapped.path = strdup(mapped->path))) {
            remove_module(module);
            module = NULL;
        }
    }
    if (!module)
        bs_fail_memory(error);
    return bs_module_share(module);
}

/* Takes `contents`, which are what the module's step was to read. */
static void advance(struct bs_module *module, struct bs_elf_contents *contents)
{
    *(module->step == READ ? &module->contents : &module->debug) = *contents;
    *contents = (struct bs_elf_contents){0};
    bs_module_set_version(module, ++module->modules->last_version);
    module->step++;
    if (module->debug.elf ||
        (module->step == DOWNLOAD && !(module->build_id.text[0] && bs_debug_files_have_servers())))
        module->step = COMPLETE;
}

static int adopt_file(struct bs_module *placeholder, struct bs_module_request *answer, struct bs_error *error)
{
    const struct stat *status = &answer->facts.status;
    struct identity identity = {status->st_dev, status->st_ino, (uint64_t)status->st_size, status->st_ctim};
    struct bs_module *module = get(placeholder->modules, &identity, &placeholder->mapped, READ, error);
    if (!module)
        return -1;
    if (module->users == 1)
        set_root(&module->root, placeholder->root);
    module->facts = answer->facts;
    module->build_id = answer->build_id;
    make_recent(module, &placeholder->mapped);
    if (module->step == READ && !module->is_asking && answer->contents.elf)
        advance(module, &answer->contents);
    bs_request_take_handle(&answer->request, &module->handle);
    placeholder->found = module;
    return 0;
}

static int finish_step(struct bs_request *request, struct bs_error *error)
{
    struct bs_module_request *answer = (struct bs_module_request *)request;
    struct bs_module *module = answer->module;
    module->is_asking = false;
    bs_module_release(module);
    if (!request->has_run)
        return 0;
    if (module->step != FIND) {
        bs_request_take_handle(request, &module->debug_handle);
        advance(module, &answer->contents);
        return 0;
    }
    module->step = FOUND;
    bs_request_take_root(request, &module->root);
    return request->job.returned[BS_FILE_SLOT] < 0 ? 0 : adopt_file(module, answer, error);
}

static struct bs_subject subject_of(const struct bs_module *module, enum module_step step)
{
    const struct bs_mapped *mapped = &module->mapped;
    uint64_t mount = module->root ? module->root->mount : 0;
    switch (step) {
    case FIND:
        return (struct bs_subject){BS_OF_PROCESS, (uint64_t)module->pid, 0};
    case SEARCH:
        return (struct bs_subject){BS_OF_DEBUG_FILE, mount << 32 ^ mapped->device, mapped->inode};
    case DOWNLOAD:
        return (struct bs_subject){BS_OF_DOWNLOAD, 0, mapped->inode};
    default:
        return (struct bs_subject){BS_OF_FILE, mapped->device, mapped->inode};
    }
}

static void fill_request(struct bs_module_request *asked, struct bs_module *module)
{
    const struct bs_process_root *symfs = module->modules->symfs;
    const struct recent_module *recent =
        module->step == FIND ? find_recent(module->modules, &module->mapped) : NULL;
    const struct bs_module *model = recent ? recent->module : module;
    asked->module = bs_module_share(module);
    snprintf(asked->path, sizeof(asked->path), "%s", module->mapped.path);
    asked->mapped = module->mapped;
    asked->mapped.path = asked->path;
    asked->facts = model->facts;
    asked->build_id = model->build_id;
    asked->link = module->contents.link;
    asked->request.subjects[BS_SUBJECT_FILE] = subject_of(module, READ);
    asked->request.job.lent[BS_FILE_SLOT] = module->step == READ ? module->handle : -1;
    asked->request.job.lent[BS_SYMFS_SLOT] = symfs ? symfs->fd : -1;
}

struct bs_module_request *bs_module_begin_request(struct bs_module *module,
                                                  const struct bs_request_type *type, enum module_step step)
{
    struct bs_module_request *asked =
        bs_requests_begin(module->modules->requests, type, subject_of(module, step), module->root);
    if (asked)
        fill_request(asked, module);
    return asked;
}

static int take_step(struct bs_module *module, enum module_step step, struct bs_error *error)
{
    static void (*const runs[])(struct bs_job *) = {
        [FIND] = bs_module_request_find,
        [READ] = bs_module_request_read,
        [SEARCH] = bs_module_request_search,
        [DOWNLOAD] = bs_module_request_download,
    };
    if (module->step != step)
        return 0;
    struct bs_requests *requests = module->modules->requests;
    requests->misses += module->is_asking;
    if (module->is_asking || (step == FIND && bs_requests_is_stalled(requests, subject_of(module, READ))))
        return 0;
    struct bs_request_type type = {sizeof(struct bs_module_request), runs[step], finish_step,
                                   bs_module_request_free};
    struct bs_module_request *asked = bs_module_begin_request(module, &type, step);
    if (!asked)
        return 0;
    module->is_asking = true;
    return bs_requests_make(requests, &asked->request, error);
}

void bs_module_try_step(struct bs_module *module, enum module_step step)
{
    struct bs_error ignored;
    take_step(module, step, &ignored);
}

static int acquire_vdso(struct bs_modules *modules, const struct bs_mapped *mapped,
                        struct bs_module **acquired, struct bs_error *error)
{
    struct bs_module *module = *acquired = get(modules, &(struct identity){0}, mapped, READ, error);
    if (!module || module->step != READ)
        return module ? 0 : -1;
    struct bs_elf_contents contents = {0};
    int fd = bs_mapped_file_open_vdso(&module->facts.status);
    if (fd >= 0 && bs_elf_contents_identify(fd, &module->build_id))
        bs_elf_contents_read(&contents, fd, &module->facts.status, &module->build_id);
    bs_close(&fd);
    advance(module, &contents);
    return 0;
}

static int acquire_file(struct bs_modules *modules, pid_t pid, const struct bs_mapped *mapped,
                        struct bs_process_root **root, struct bs_module **acquired, struct bs_error *error)
{
    struct recent_module *recent = find_recent(modules, mapped);
    if (recent && bs_mapped_file_is_known(mapped, recent->module->handle, &recent->module->facts)) {
        *acquired = bs_module_share(recent->module);
        return 0;
    }
    struct bs_module *placeholder =
        get(modules, &(struct identity){.inode = ++modules->last_version}, mapped, FIND, error);
    if (!placeholder)
        return -1;
    placeholder->pid = pid;
    set_root(&placeholder->root, *root);
    int result = take_step(placeholder, FIND, error);
    if (placeholder->step == FIND) {
        *acquired = placeholder;
        return result;
    }
    set_root(root, placeholder->root);
    *acquired = bs_module_share(placeholder->found);
    remove_module(placeholder);
    return result;
}

int bs_modules_acquire(struct bs_modules *modules, pid_t pid, const struct bs_mapped *mapped,
                       struct bs_process_root **root, struct bs_module **module, struct bs_error *error)
{
    *module = NULL;
    if (mapped->inode)
        return acquire_file(modules, pid, mapped, root, module, error);
    bool is_our_vdso = strcmp(mapped->path, "[vdso]") == 0 && mapped->start > UINT32_MAX;
    return is_our_vdso ? acquire_vdso(modules, mapped, module, error) : 0;
}

void bs_modules_trim(struct bs_modules *modules)
{
    for (struct bs_module *module; (module = TAILQ_FIRST(&modules->released.items));) {
        let_go_of_files(module);
        if (module->contents.elf)
            move_to(module, &modules->idle);
        else
            remove_module(module);
    }
    while (modules->idle.count > (modules->line_bytes > BS_MAX_LINE_BYTES / 2 ? 0 : MAX_IDLE_MODULES))
        remove_module(TAILQ_FIRST(&modules->idle.items));
}

void bs_modules_close(struct bs_modules *modules)
{
    struct bs_module *module;
    BS_HASH_TABLE_FOR_EACH (&modules->table, module)
        free_members(module);
    bs_hash_table_free(&modules->table);
    bs_hash_table_free(&modules->recent);
    bs_hash_table_free(&modules->versions);
    bs_machine_code_free(&modules->machine_code);
    bs_process_root_release(modules->symfs);
}

bool bs_module_is_placeholder(const struct bs_module *module)
{
    return module->step == FIND;
}

const char *bs_module_build_id(const struct bs_module *module)
{
    const char *id = (module->found ? module->found : module)->build_id.text;
    return id[0] ? id : NULL;
}

uint64_t bs_module_version(const struct bs_module *module)
{
    return (module->found ? module->found : module)->version;
}

bool bs_module_version_is_current(const struct bs_module *module, uint64_t version)
{
    return bs_hash_table_find(&module->modules->versions, &version, sizeof(version)) != NULL;
}

uint64_t bs_module_region_serial(struct bs_module *module, const struct bs_mapped *mapped, uint64_t unused)
{
    const struct bs_mapped *first = &module->mapped;
    if (mapped->start != first->start || mapped->limit != first->limit || mapped->offset != first->offset ||
        strcmp(mapped->path, first->path) != 0)
        return unused;
    return module->serial = module->serial ? module->serial : unused;
}
