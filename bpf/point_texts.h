/* Reads the texts of expressions: strings in memory, command lines, and the names of open files. */
#ifndef BS_BPF_POINT_TEXTS_H
#define BS_BPF_POINT_TEXTS_H

#include "open_files.h"
#include "points.h"

enum {
    LONGEST_TEXT = POINT_TEXT_BYTES - 1,
};
_Static_assert((int)POINT_TEXT_BYTES == (int)PATH_BYTES, "a text holds a path");

static __always_inline bool is_kernel_address(__u64 address)
{
    return (__s64)address < 0;
}

static __always_inline long read_memory(void *into, __u32 size, __u64 address)
{
    if (is_kernel_address(address))
        return bpf_probe_read_kernel(into, size, (void *)address);
    return bpf_probe_read_user(into, size, (void *)address);
}

static __always_inline void clear_text(struct point_text *text)
{
    __builtin_memset(text, 0, sizeof(*text));
}

/* Returns false if the memory cannot be read, as when its page has not been touched yet. */
static __noinline bool read_text(struct point_text *text, __u64 address, __u64 most)
{
    clear_text(text);
    if (!address)
        return true;
    __u32 size = (most & LONGEST_TEXT) + 1;
    long copied = is_kernel_address(address) ? bpf_probe_read_kernel_str(text, size, (void *)address)
                                             : bpf_probe_read_user_str(text, size, (void *)address);
    char next = 0;
    if (copied == POINT_TEXT_BYTES)
        read_memory(&next, 1, address + LONGEST_TEXT);
    if (next)
        mark_cut((char *)text + LONGEST_TEXT - 3);
    return copied > 0;
}

static __noinline bool walk_up_once(struct path_walk *walk)
{
    return walk_up(walk);
}

static __always_inline void read_path(struct point_text *text, struct path_walk *walk, struct file *file)
{
    begin_path(walk, MEMBER(file, f_path));
    for (int part = 0; part < MAX_PATH_PARTS && walk_up_once(walk); part++)
        continue;
    finish_path(walk, (char *)text);
}

/* The arguments lie one after another, each ended by a NUL. It borrows the memory of `walk`. */
static __noinline bool read_command_line(struct point_text *text, struct path_walk *walk)
{
    const __u64 low_bits = 0x7f7f7f7f7f7f7f7fULL;
    struct mm_struct *memory = bpf_get_current_task_btf()->mm;
    __u64 size = memory->arg_end - memory->arg_start, *words = (__u64 *)walk->bytes;
    __u64 length = at_most(size - 1, LONGEST_TEXT);
    if (!size || bpf_probe_read_user(words, length, (void *)memory->arg_start))
        return false;
    for (unsigned word = 0; word < POINT_TEXT_BYTES / sizeof(__u64); word++) {
        __u64 top_bits_of_nuls = ~(((words[word] & low_bits) + low_bits) | words[word] | low_bits);
        words[word] |= top_bits_of_nuls / (0x80 / ' ');
    }
    walk->bytes[length] = 0;
    clear_text(text);
    bpf_probe_read_kernel_str(text, POINT_TEXT_BYTES, walk->bytes);
    if (size > POINT_TEXT_BYTES)
        mark_cut((char *)text + LONGEST_TEXT - 3);
    return true;
}

/* Not static, since clang 14 gives such constants wrong offsets in the BTF. */
const char closed_format[] = "[not open]", socket_format[] = "socket:[%lu]", pipe_format[] = "pipe:[%lu]",
           anonymous_format[] = "anon_inode:%s", process_format[] = "anon_inode:[pidfd]",
           namespace_format[] = "namespace:[%lu]";

/* The names are those in /proc/PID/fd, as the thread's mount namespace has them. */
static __noinline void read_file_name(struct point_text *text, struct path_walk *walk, __u32 descriptor)
{
    char *bytes = (char *)text;
    clear_text(text);
    struct file *file = open_file(bpf_get_current_task_btf(), descriptor);
    __u64 magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic), detail = BPF_CORE_READ(file, f_inode, i_ino);
    if (!file) {
        bpf_snprintf(bytes, POINT_TEXT_BYTES, closed_format, NULL, 0);
    } else if (magic == SOCKET_MAGIC) {
        bpf_snprintf(bytes, POINT_TEXT_BYTES, socket_format, &detail, sizeof(detail));
    } else if (magic == PIPE_MAGIC) {
        bpf_snprintf(bytes, POINT_TEXT_BYTES, pipe_format, &detail, sizeof(detail));
    } else if (magic == NAMESPACE_MAGIC) {
        bpf_snprintf(bytes, POINT_TEXT_BYTES, namespace_format, &detail, sizeof(detail));
    } else if (magic == PROCESS_MAGIC) {
        bpf_snprintf(bytes, POINT_TEXT_BYTES, process_format, NULL, 0);
    } else if (magic == ANONYMOUS_MAGIC) {
        detail = (__u64)BPF_CORE_READ(file, f_path.dentry, d_name.name);
        bpf_snprintf(bytes, POINT_TEXT_BYTES, anonymous_format, &detail, sizeof(detail));
    } else {
        read_path(text, walk, file);
    }
}

#endif
