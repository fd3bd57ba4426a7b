#include "core/symbols/moved_code.h"

#include <string.h>
#include <unistd.h>

#include "core/symbols/machine_code.h"
#include "core/symbols/proc.h"
#include "core/symbols/space_regions.h"

enum {
    /* Compilers map small pieces all the time, and a copy is worth making only of much more. */
    SMALLEST_COPY = 1 << 20,
    LARGEST_BUILTINS = 8 << 20,
    LARGEST_GAP = 2 << 20, /* between segments */
    SPOTS = 4,
    SPOT_BYTES = 256,
};

/* Some bytes from all over a mapping. */
struct code_spots {
    bool is_asked, is_read;
    uint64_t step;
    unsigned char bytes[SPOTS][SPOT_BYTES];
};

struct spots_request {
    struct bs_request request;
    struct code_spots *answer; /* for `finish` alone */
    pid_t tid;
    uint64_t start;
    struct code_spots spots;
};

static void read_spots(struct bs_job *job)
{
    struct spots_request *asked = (struct spots_request *)job;
    struct code_spots *spots = &asked->spots;
    spots->is_read = true;
    for (size_t i = 0; i < SPOTS && spots->is_read; i++)
        spots->is_read = bs_proc_read_memory(asked->tid, asked->start + i * spots->step, spots->bytes[i],
                                             SPOT_BYTES) == SPOT_BYTES;
}

static int take_spots(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    const struct spots_request *asked = (struct spots_request *)request;
    if (!request->is_late)
        *asked->answer = asked->spots;
    return 0;
}

struct copy_check {
    struct bs_address_spaces *spaces;
    const struct bs_address_space *space;
    const struct bs_mapped *mapped;
    struct code_spots spots;
};

static void ask_for_spots(struct copy_check *check)
{
    static const struct bs_request_type TYPE = {sizeof(struct spots_request), read_spots, take_spots, NULL};
    const struct bs_mapped *mapped = check->mapped;
    check->spots = (struct code_spots){.is_asked = true, .step = (mapped->limit - mapped->start) / SPOTS};
    struct bs_subject process = {BS_OF_PROCESS, (uint64_t)check->space->pid, 0};
    struct spots_request *asked = bs_requests_begin(&check->spaces->requests, &TYPE, process, NULL);
    if (!asked)
        return;
    asked->answer = &check->spots;
    asked->tid = mapped->tid;
    asked->start = mapped->start;
    asked->spots = check->spots;
    struct bs_error never;
    bs_requests_make(&check->spaces->requests, &asked->request, &never);
}

/* Padding looks the same everywhere, so it proves nothing. */
static bool has_same_bytes(struct copy_check *check, struct bs_module *module, uint64_t offset)
{
    if (!check->spots.is_asked)
        ask_for_spots(check);
    bool is_proved = false;
    for (size_t i = 0; i < SPOTS; i++) {
        unsigned char original[SPOT_BYTES];
        if (!check->spots.is_read ||
            !bs_module_read(module, offset + i * check->spots.step, original, SPOT_BYTES) ||
            memcmp(original, check->spots.bytes[i], SPOT_BYTES) != 0)
            return false;
        is_proved |= memcmp(original, original + sizeof(uint32_t), SPOT_BYTES - sizeof(uint32_t)) != 0;
    }
    return is_proved;
}

static bool take(struct bs_region *copy, struct bs_module *module, const char *path, uint64_t offset)
{
    *copy = (struct bs_region){.module = bs_module_share(module), .path = (char *)path, .offset = offset};
    return true;
}

/*
 * A library may have been unloaded, and its addresses reused. The program, which is mapped first, is never
 * unloaded, so what takes its place is a copy, even if that is still being filled or the process has ended.
 */
static bool replaces_region(struct copy_check *check, struct bs_region *copy)
{
    const struct bs_address_space *space = check->space;
    const struct bs_mapped *mapped = check->mapped;
    for (size_t i = space->regions.count; i-- > 0;) {
        const struct bs_region *old = &space->regions.items[i];
        if (!old->module || old->until != BS_FOREVER || mapped->start < old->start ||
            mapped->limit > old->limit)
            continue;
        uint64_t offset = old->offset + mapped->start - old->start;
        bool is_program = old->module == space->regions.items[0].module;
        return (is_program || has_same_bytes(check, old->module, offset)) &&
               take(copy, old->module, old->path, offset);
    }
    return false;
}

/* lld lets a segment begin in the file's page in which the one before it ends. */
static bool continues_file(struct copy_check *check, struct bs_address_space *space,
                           const struct bs_mapped *below, struct bs_region *copy)
{
    struct bs_module *module = NULL;
    struct bs_error ignored;
    if (below->inode && check->mapped->start - below->limit <= LARGEST_GAP)
        bs_modules_acquire(&check->spaces->modules, space->pid, below, &space->root, &module, &ignored);
    uint64_t offset = below->offset + check->mapped->start - below->start, page = (uint64_t)getpagesize();
    bool is_found =
        module &&
        ((has_same_bytes(check, module, offset) && take(copy, module, below->path, offset)) ||
         (has_same_bytes(check, module, offset - page) && take(copy, module, below->path, offset - page)));
    bs_module_release(module);
    return is_found;
}

/* V8 wants them near its compiled code, and copies them where it cannot map them from the file. */
static bool has_builtins(struct copy_check *check, struct bs_region *copy)
{
    static const char *const SYMBOL = "v8_Default_embedded_blob_code_";
    const struct bs_address_space *space = check->space;
    if (check->mapped->limit - check->mapped->start > LARGEST_BUILTINS)
        return false;
    for (size_t i = 0; i < space->regions.count; i++) {
        const struct bs_region *region = &space->regions.items[i];
        uint64_t address = 0;
        if (!region->module || !strstr(basename(region->path), "node"))
            continue;
        bs_module_find_variables(region->module, region->offset, region->start, &SYMBOL, 1, &address);
        uint64_t offset = region->offset + address - region->start;
        return address && has_same_bytes(check, region->module, offset) &&
               take(copy, region->module, region->path, offset);
    }
    return false;
}

static bool is_plain_memory(const char *path)
{
    return !path[0] || strncmp(path, "[anon:", strlen("[anon:")) == 0 || strstr(path, "/anon_hugepage") ||
           strstr(path, "/libhugetlbfs");
}

bool bs_moved_code_identify(struct bs_address_spaces *spaces, struct bs_address_space *space,
                            const struct bs_mapped *mapped, const struct bs_mapped *below,
                            struct bs_region *copy)
{
    if (mapped->limit - mapped->start < SMALLEST_COPY || !is_plain_memory(mapped->path))
        return false;
    struct copy_check check = {.spaces = spaces, .space = space, .mapped = mapped};
    return (below ? continues_file(&check, space, below, copy) : replaces_region(&check, copy)) ||
           has_builtins(&check, copy);
}
