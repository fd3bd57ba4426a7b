/* Describes the file, pipe or socket that a thread waits on, and lists the descriptors that may be its other
 * end. */
#ifndef BS_BPF_BLOCKED_FILES_H
#define BS_BPF_BLOCKED_FILES_H

#include <bpf/bpf_endian.h>

#include "blocked_inquiry.h"

enum {
    FILE_TYPE = 0170000,
    TYPE_FIFO = 0010000,
    TYPE_SOCKET = 0140000,
    FMODE_READ = 1,
    FMODE_WRITE = 2,
    FAMILY_UNIX = 1,
    FAMILY_INET = 2,
    FAMILY_INET6 = 10,
    SOCKET_ESTABLISHED = 1,
    LOOPBACK_NETWORK = 127,
    UNIX_PATH_BYTES = 108,
    /* The host reads the list in slices of equal length, so a long run of other files must show in it. */
    FILES_PER_PROGRESS = 16,
};
_Static_assert((int)OFFCPU_SUBJECT_BYTES == (int)PATH_BYTES, "a subject holds a path");

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0xd6e8feb86659fd93ULL;
    return hash ^ hash >> 32;
}

/* `which` tells the open files of one inode apart. */
static __always_inline __u64 inode_key(struct inode *inode, __u64 which)
{
    return mix(mix(mix(0, BPF_CORE_READ(inode, i_ino)), (__u64)inode), which);
}

static __always_inline __u32 type_of(struct inode *inode)
{
    return BPF_CORE_READ(inode, i_mode) & FILE_TYPE;
}

static __always_inline struct sock_common *socket_of(struct file *file)
{
    struct socket *socket = BPF_CORE_READ(file, private_data);
    return (void *)BPF_CORE_READ(socket, sk);
}

/* Returns false for a family other than IPv4 and IPv6. */
static __always_inline bool read_endpoints(struct sock_common *socket, __u32 family,
                                           struct offcpu_endpoint *local, struct offcpu_endpoint *remote)
{
    if (family == FAMILY_INET) {
        *local = (struct offcpu_endpoint){{0, 0, bpf_htonl(0xffff), BPF_CORE_READ(socket, skc_rcv_saddr)}};
        *remote = (struct offcpu_endpoint){{0, 0, bpf_htonl(0xffff), BPF_CORE_READ(socket, skc_daddr)}};
    } else if (family == FAMILY_INET6 && bpf_core_field_exists(socket->skc_v6_daddr)) {
        bpf_probe_read_kernel(local->address, sizeof(local->address), MEMBER(socket, skc_v6_rcv_saddr));
        bpf_probe_read_kernel(remote->address, sizeof(remote->address), MEMBER(socket, skc_v6_daddr));
    } else {
        return false;
    }
    local->port = BPF_CORE_READ(socket, skc_num);
    remote->port = bpf_ntohs(BPF_CORE_READ(socket, skc_dport));
    return true;
}

static __always_inline __u64 hash_of_address(const struct offcpu_endpoint *endpoint)
{
    const __be32 *words = endpoint->address;
    return mix(mix(0, (__u64)words[0] << 32 | words[1]), (__u64)words[2] << 32 | words[3]);
}

static __always_inline bool is_loopback(const struct offcpu_endpoint *endpoint)
{
    return endpoint->address[2] == bpf_htonl(0xffff) &&
           bpf_ntohl(endpoint->address[3]) >> 24 == LOOPBACK_NETWORK;
}

/* The key of the socket at `from`, or 0 unless both ends are in the network namespace of `socket`. */
static __always_inline __u64 connection_key(struct sock_common *socket, const struct offcpu_endpoint *from,
                                            const struct offcpu_endpoint *to)
{
    __u64 source = hash_of_address(from), destination = hash_of_address(to);
    if (!from->port || !to->port || (source != destination && !is_loopback(to)))
        return 0;
    struct sock *whole = (void *)socket;
    __u64 numbers = (__u64)BPF_CORE_READ(whole, sk_protocol) << 32 | from->port << 16 | to->port;
    __u64 namespace = bpf_core_field_size(socket->skc_net) ? (__u64)pointer_at(MEMBER(socket, skc_net)) : 0;
    return mix(mix(mix(mix(0, source), numbers), destination), namespace);
}

/* `address` is a sockaddr_un. A name in the abstract namespace begins with a NUL, which tools show as @. */
static __always_inline void read_unix_address(char *text, const void *address, __u32 size)
{
    if (size <= sizeof(__u16))
        return;
    __u64 length = at_most(size - sizeof(__u16), UNIX_PATH_BYTES);
    bpf_probe_read_kernel(text, length, address + sizeof(__u16));
    text[length] = 0;
    text[0] = text[0] ? text[0] : '@';
}

static __always_inline void describe_unix_socket(struct inquiry *inquiry, struct unix_sock *socket)
{
    struct offcpu_subject *subject = &inquiry->subject;
    struct sock *peer = BPF_CORE_READ(socket, peer);
    struct unix_sock *named = BPF_CORE_READ(socket, addr) || !peer ? socket : (void *)peer;
    struct unix_address *address = BPF_CORE_READ(named, addr);
    subject->type = SUBJECT_UNIX;
    if (inquiry->call == CALL_CONNECT)
        read_unix_address(subject->text, inquiry->user[0].words, inquiry->user[0].size);
    else if (address)
        read_unix_address(subject->text, MEMBER(address, name), BPF_CORE_READ(address, len));
    /* A connection that has not been accepted has no file yet. */
    struct socket *accepted = peer ? BPF_CORE_READ(peer, sk_socket) : NULL;
    if (accepted)
        subject->other_end = inode_key(BPF_CORE_READ(accepted, file, f_inode), 0);
}

__noinline int describe_socket(struct inquiry *inquiry, __u64 file)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct offcpu_subject *subject = &inquiry->subject;
    struct sock_common *socket = socket_of((void *)file);
    struct sock *whole = (void *)socket;
    __u32 family = BPF_CORE_READ(socket, skc_family);
    subject->type = SUBJECT_SOCKET;
    if (family == FAMILY_UNIX && bpf_core_type_exists(struct unix_sock)) {
        describe_unix_socket(inquiry, (void *)socket);
    } else if (read_endpoints(socket, family, &subject->local, &subject->remote)) {
        subject->type = SUBJECT_INTERNET;
        subject->protocol = BPF_CORE_READ(whole, sk_protocol);
        subject->other_end = connection_key(socket, &subject->remote, &subject->local);
    }
    return 0;
}

static long step_up_path(__u32 index, struct inquiry **inquiry)
{
    return !walk_up(&(*inquiry)->walk);
}

__noinline int describe_path(struct inquiry *inquiry, __u64 path)
{
    RETURN_UNLESS_ASKED(inquiry);
    begin_path(&inquiry->walk, (void *)path);
    repeat(MAX_PATH_PARTS, step_up_path, inquiry);
    finish_path(&inquiry->walk, inquiry->subject.text);
    inquiry->subject.type = SUBJECT_PATH;
    return 0;
}

/* Makes `file` the subject, unless it is NULL. */
__noinline int describe_file(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct offcpu_subject *subject = &inquiry->subject;
    struct file *file = inquiry->file;
    if (!file)
        return 0;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    __u64 magic = BPF_CORE_READ(inode, i_sb, s_magic);
    subject->inode = BPF_CORE_READ(inode, i_ino);
    if (magic == SOCKET_MAGIC)
        return describe_socket(inquiry, (__u64)file);
    if (magic == ANONYMOUS_MAGIC) {
        subject->type = SUBJECT_ANONYMOUS;
        bpf_probe_read_kernel_str(subject->text, PATH_BYTES, BPF_CORE_READ(file, f_path.dentry, d_name.name));
        return 0;
    }
    if (magic == PIPE_MAGIC || type_of(inode) == TYPE_FIFO) {
        bool reads = inquiry->call != CALL_WRITE && BPF_CORE_READ(file, f_mode) & FMODE_READ;
        subject->other_end = inode_key(inode, reads ? FMODE_WRITE : FMODE_READ);
    }
    subject->type = SUBJECT_PIPE;
    return magic == PIPE_MAGIC ? 0 : describe_path(inquiry, (__u64)MEMBER(file, f_path));
}

/* The kernel keeps its own copy of a path for as long as it is looking it up or opening it. */
static __always_inline void describe_lookup(struct inquiry *inquiry)
{
    struct task_struct___waiting *task = waiting(inquiry->task);
    struct nameidata *lookup = BPF_CORE_READ(task, nameidata);
    if (!lookup)
        return;
    if (type_of(BPF_CORE_READ(lookup, path.dentry, d_inode)) == TYPE_FIFO) {
        describe_path(inquiry, (__u64)MEMBER(lookup, path));
        return;
    }
    char *text = inquiry->subject.text;
    long size = bpf_probe_read_kernel_str(text, PATH_BYTES, BPF_CORE_READ(lookup, name, name));
    if (size == PATH_BYTES)
        mark_cut(text + LONGEST_PATH - 3);
    if (size > 1)
        inquiry->subject.type = SUBJECT_PATH;
}

static __always_inline __u64 socket_key(struct file *file, struct inode *inode)
{
    struct sock_common *socket = socket_of(file);
    __u32 family = BPF_CORE_READ(socket, skc_family);
    struct offcpu_endpoint local, remote;
    if (family == FAMILY_UNIX)
        return inode_key(inode, 0);
    return read_endpoints(socket, family, &local, &remote) ? connection_key(socket, &local, &remote) : 0;
}

/* A process's descriptors come one after another, so it is named only once. */
static struct offcpu_end last_end __attribute__((used));
static __u64 last_walk, last_task;

static __noinline void list_end(struct bpf_iter__task_file *context, struct task_struct *task, __u64 key)
{
    if (last_walk != context->meta->session_id || last_task != task->pid) {
        last_walk = context->meta->session_id;
        last_task = task->pid;
        last_end.started_at = task->group_leader->start_time;
        name_process(&last_end.process, task);
    }
    last_end.key = key;
    bpf_seq_write(context->meta->seq, &last_end, sizeof(last_end));
}

static __u32 other_files;

SEC("iter/task_file")
int bpfscript_offcpu_list_ends(struct bpf_iter__task_file *context)
{
    struct task_struct *task = context->task;
    struct file *file = context->file;
    if (!task || !file)
        return 0;
    /* Keys are hashes of addresses, and older verifiers allow that only of a pointer that was read as a
     * number. */
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    __u32 type = file->f_inode->i_mode & FILE_TYPE;
    __u64 key = 0;
    if (type == TYPE_FIFO && file->f_mode & FMODE_READ)
        list_end(context, task, inode_key(inode, FMODE_READ));
    if (type == TYPE_FIFO && file->f_mode & FMODE_WRITE)
        key = inode_key(inode, FMODE_WRITE);
    else if (type == TYPE_SOCKET && file->f_inode->i_sb->s_magic == SOCKET_MAGIC)
        key = socket_key(file, inode);
    else if (file->f_inode->i_flctx)
        key = inode_key(inode, (__u64)pointer_at(&(void *){file}));
    if (key || ++other_files % FILES_PER_PROGRESS == 0)
        list_end(context, task, key);
    return 0;
}

#endif
