#include "core/system/cgroups.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A folder's links are its parent's, its own and one for each folder in it, so leaves need no listing. */
enum {
    LINKS_OF_LEAF = 2
};

struct cgroup_walk {
    int at;
    size_t mount_length;
    dev_t device; /* of the mount */
    bs_cgroup_visitor *visit;
    void *context;
    char folder[PATH_MAX];
};

static int is_child(const struct dirent *entry)
{
    return entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int fail_if_shortage(const struct cgroup_walk *walk, struct bs_error *error)
{
    return bs_is_shortage(errno) ? bs_fail_errno(error, errno, "cannot read %s", walk->folder) : 0;
}

/* `length` is that of the walk's folder. */
static int visit_from(struct cgroup_walk *walk, size_t length, struct bs_error *error)
{
    struct stat status;
    if (fstatat(walk->at, walk->folder, &status, 0) < 0)
        return fail_if_shortage(walk, error);
    bool is_top = length == walk->mount_length;
    if (is_top)
        walk->device = status.st_dev;
    if (status.st_dev != walk->device)
        return 0;
    struct bs_cgroup cgroup = {status.st_ino, is_top ? "/" : walk->folder + walk->mount_length, walk->folder};
    if (walk->visit(walk->context, &cgroup, error) < 0)
        return -1;
    if (status.st_nlink == LINKS_OF_LEAF)
        return 0;

    struct dirent **children;
    int count = scandirat(walk->at, walk->folder, &children, is_child, compare_names);
    if (count < 0)
        return fail_if_shortage(walk, error);
    int result = 0;
    for (int i = 0; i < count; i++) {
        size_t longer =
            length + snprintf(walk->folder + length, PATH_MAX - length, "/%s", children[i]->d_name);
        if (result == 0 && longer < PATH_MAX)
            result = visit_from(walk, longer, error);
        free(children[i]);
    }
    free(children);
    return result;
}

int bs_cgroups_visit(int at, const char *mount, bs_cgroup_visitor *visit, void *context,
                     struct bs_error *error)
{
    struct cgroup_walk walk = {.at = at, .mount_length = strlen(mount), .visit = visit, .context = context};
    if (walk.mount_length >= sizeof(walk.folder))
        return bs_fail_errno(error, ENAMETOOLONG, "cannot read %s", mount);
    memcpy(walk.folder, mount, walk.mount_length + 1);
    return visit_from(&walk, walk.mount_length, error);
}
