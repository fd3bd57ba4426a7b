/* Finds a task's open files, and the paths of files. */
#ifndef BS_BPF_OPEN_FILES_H
#define BS_BPF_OPEN_FILES_H

#include "kernel.h"

enum {
    PATH_BYTES = 256,
    LONGEST_PATH = PATH_BYTES - 1,
    MAX_PATH_PARTS = 40,
    SOCKET_MAGIC = 0x534f434b,
    PIPE_MAGIC = 0x50495045,
    ANONYMOUS_MAGIC = 0x09041934,
    PROCESS_MAGIC = 0x50494446,
    NAMESPACE_MAGIC = 0x6e736673,
};

static __always_inline void mark_cut(char *place)
{
    place[0] = place[1] = place[2] = '.';
}

/* A path is built from its end. It lies in map memory, so that the verifier does not follow each length. */
struct path_walk {
    struct dentry *dentry;
    struct mount *mount;
    __u64 start;
    bool is_whole;
    char bytes[2 * PATH_BYTES];
};

/* Puts the last of the name that fits before the path. */
static __always_inline void prepend_name(struct path_walk *walk, struct dentry *dentry)
{
    __u64 length = BPF_CORE_READ(dentry, d_name.len), room = walk->start;
    const unsigned char *end = BPF_CORE_READ(dentry, d_name.name) + length;
    length = length < room ? length : room;
    __u64 start = room - length;
    barrier_var(start);
    barrier_var(length);
    bpf_probe_read_kernel(walk->bytes + (start & LONGEST_PATH), length & LONGEST_PATH, end - length);
    if (start > 0)
        walk->bytes[--start & LONGEST_PATH] = '/';
    walk->start = start;
}

/* Goes up one folder or one mount. Returns false at the top. */
static __always_inline bool walk_up(struct path_walk *walk)
{
    struct dentry *dentry = walk->dentry, *parent = BPF_CORE_READ(dentry, d_parent);
    struct mount *mount = walk->mount;
    if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
        walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        walk->mount = BPF_CORE_READ(mount, mnt_parent);
        walk->is_whole = walk->mount == mount;
        return walk->mount != mount;
    }
    if (!walk->start)
        return true;
    prepend_name(walk, dentry);
    walk->dentry = parent;
    walk->is_whole = parent == dentry;
    return parent != dentry;
}

/* Then call walk_up until it returns false, up to MAX_PATH_PARTS times, and then finish_path. */
static __always_inline void begin_path(struct path_walk *walk, struct path *path)
{
    walk->dentry = BPF_CORE_READ(path, dentry);
    walk->mount = CONTAINER(BPF_CORE_READ(path, mnt), struct mount, mnt);
    walk->start = LONGEST_PATH;
    walk->bytes[LONGEST_PATH] = 0;
    walk->is_whole = false;
}

/* `bytes` has room for PATH_BYTES. */
static __always_inline void finish_path(struct path_walk *walk, char *bytes)
{
    __u64 start = walk->start;
    barrier_var(start);
    const char *path = walk->bytes + (start & LONGEST_PATH);
    if (!*path) {
        bytes[0] = '/';
        bytes[1] = 0;
    } else if (!walk->is_whole || *path != '/') {
        mark_cut(bytes);
        bpf_probe_read_kernel_str(bytes + 3, PATH_BYTES - 3, start < 3 ? walk->bytes + 3 : path);
    } else {
        bpf_probe_read_kernel_str(bytes, PATH_BYTES, path);
    }
}

static __always_inline struct file *open_file(struct task_struct *task, __u32 descriptor)
{
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    if (descriptor >= BPF_CORE_READ(table, max_fds))
        return NULL;
    return pointer_at(BPF_CORE_READ(table, fd) + descriptor);
}

#endif
