#include "core/perf/cgroup_names.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/hash_table.h"
#include "core/perf/rings.h"
#include "core/system/cgroups.h"
#include "core/system/clock.h"
#include "core/system/descriptors.h"

enum {
    RING_BYTES = 64 << 10,
    DRAIN_INTERVAL_NS = 50 * 1000 * 1000,
    NEW_NAMES_PER_GENERATION = 4096,
    ROOT_ID = 1,
};

struct name {
    uint64_t id;         /* the key */
    unsigned generation; /* in which it was last listed or asked for */
    char text[];
};

struct bs_cgroup_names {
    int mount;
    struct bs_rings *rings; /* empty without the privilege; NULL for a hierarchy that is not announced */
    uint64_t drained_at;
    char *top; /* the mount's path from the root, as records have it, and "" for the root; NULL until known */
    struct bs_hash_table table; /* of struct name */
    unsigned generation, added;
};

struct cgroup_record {
    uint64_t id;
    char path[];
};

static struct name *find(struct bs_cgroup_names *names, uint64_t id)
{
    struct name *name = bs_hash_table_find(&names->table, &id, sizeof(id));
    if (name)
        name->generation = names->generation;
    return name;
}

/* NULL without memory. */
static struct name *remember(struct bs_cgroup_names *names, uint64_t id, const char *text)
{
    struct name *name = find(names, id);
    if (name)
        return name;
    size_t size = strlen(text) + 1;
    name = bs_hash_table_add(&names->table, &id, sizeof(id), sizeof(*name) - sizeof(id) + size, SIZE_MAX);
    if (!name)
        return NULL;
    name->generation = names->generation;
    memcpy(name->text, text, size);
    names->added++;
    return name;
}

static int remember_listed(void *names, const struct bs_cgroup *cgroup, struct bs_error *error)
{
    return remember(names, cgroup->id, cgroup->path) ? 0 : bs_fail_memory(error);
}

/* If it fails, the next id that is not known has them listed again. */
static void list_all(struct bs_cgroup_names *names)
{
    struct bs_error ignored;
    bs_cgroups_visit(names->mount, ".", remember_listed, names, &ignored);
}

static void begin_generation(struct bs_cgroup_names *names)
{
    struct name *name;
    BS_HASH_TABLE_FOR_EACH (&names->table, name)
        if (name->generation != names->generation)
            bs_hash_table_remove(&names->table, name, sizeof(*name) + strlen(name->text) + 1);
    names->generation++;
    list_all(names);
    names->added = 0;
}

static int listen_for_new_cgroups(struct bs_cgroup_names *names, struct bs_error *error)
{
    /* An event that asks for cgroups alone is not on the kernel's list of listeners. BPF loads are rare. */
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .cgroup = 1, .bpf_event = 1};
    if (!(names->rings = bs_rings_open(RING_BYTES, RING_BYTES, error)))
        return -1;
    bool is_attached = bs_rings_attach(names->rings, &attr, -1, -1, 0, "new cgroups", error) == 0;
    return is_attached || error->kind == BS_PERMISSION ? 0 : -1;
}

static int open_mount(struct bs_cgroup_names *names, const char *mount, struct bs_error *error)
{
    struct stat status;
    names->mount = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (names->mount < 0 || fstat(names->mount, &status) < 0)
        return bs_fail_errno(error, errno, "cannot open %s", mount);
    return status.st_ino != ROOT_ID || (names->top = strdup("")) ? 0 : bs_fail_memory(error);
}

struct bs_cgroup_names *bs_cgroup_names_open_unannounced(const char *mount, struct bs_error *error)
{
    struct bs_cgroup_names *names = calloc(1, sizeof(*names));
    if (!names) {
        bs_fail_memory(error);
        return NULL;
    }
    names->mount = -1;
    if (mount && open_mount(names, mount, error) < 0) {
        bs_cgroup_names_close(names);
        return NULL;
    }
    return names;
}

struct bs_cgroup_names *bs_cgroup_names_open(const char *mount, struct bs_error *error)
{
    struct bs_cgroup_names *names = bs_cgroup_names_open_unannounced(mount, error);
    if (!names || listen_for_new_cgroups(names, error) < 0) {
        bs_cgroup_names_close(names);
        return NULL;
    }
    begin_generation(names);
    return names;
}

void bs_cgroup_names_close(struct bs_cgroup_names *names)
{
    if (!names)
        return;
    bs_hash_table_free(&names->table);
    bs_rings_close(names->rings);
    bs_close(&names->mount);
    free(names->top);
    free(names);
}

/* A cgroup namespace hides where its mount lies. The first new cgroup that is found below it gives that away.
 */
static void find_top(struct bs_cgroup_names *names, const struct cgroup_record *created)
{
    struct stat status;
    for (const char *rest = created->path; !names->top && rest; rest = strchr(rest + 1, '/')) {
        if (fstatat(names->mount, rest + 1, &status, 0) == 0 && status.st_ino == created->id)
            names->top = strndup(created->path, rest - created->path);
    }
}

static void take_new_cgroup(struct bs_cgroup_names *names, const struct cgroup_record *created)
{
    find_top(names, created);
    size_t length = names->top ? strlen(names->top) : 0;
    if (names->top && !strncmp(created->path, names->top, length) && created->path[length] == '/')
        remember(names, created->id, created->path + length);
}

void bs_cgroup_names_drain(struct bs_cgroup_names *names)
{
    if (!names)
        return;
    struct bs_record record;
    names->drained_at = names->rings ? bs_rings_refresh(names->rings) : bs_kernel_now();
    while (names->rings && bs_rings_next(names->rings, names->drained_at, &record)) {
        if (record.type == PERF_RECORD_CGROUP)
            take_new_cgroup(names, record.body);
    }
    if (names->added >= NEW_NAMES_PER_GENERATION)
        begin_generation(names);
}

const char *bs_cgroup_names_find(struct bs_cgroup_names *names, uint64_t id)
{
    if (!names)
        return NULL;
    if (!find(names, id) || bs_kernel_now() - names->drained_at > DRAIN_INTERVAL_NS)
        bs_cgroup_names_drain(names);
    /* Its record was lost, or it lies outside the mount. */
    if (!find(names, id))
        list_all(names);
    struct name *name = find(names, id);
    if (!name) {
        char text[32];
        snprintf(text, sizeof(text), "[cgroup %" PRIu64 "]", id);
        name = remember(names, id, text);
    }
    return name ? name->text : NULL;
}
