/* What a blocked thread waits on, beyond what fits in its cause. The off-CPU programs share it with the host.
 */
#ifndef BS_BPF_OFFCPU_SUBJECT_H
#define BS_BPF_OFFCPU_SUBJECT_H

#include "offcpu_cause.h"

enum {
    OFFCPU_SYSTEM_CALLS = 512,
    OFFCPU_NO_CALL = OFFCPU_SYSTEM_CALLS,
    OFFCPU_32_BIT_CALL,
    OFFCPU_SUBJECT_BYTES = 256,
    OFFCPU_POLLED = 8, /* the most descriptors of a poll that are looked at */
};

/* What a system call's arguments mean. The host fills in a table of them, since numbers differ by machine. */
enum offcpu_call {
    CALL_OTHER,
    CALL_ON_FILE, /* its first argument is a descriptor, as for the next five */
    CALL_WRITE,
    CALL_CONNECT,
    CALL_FLOCK,
    CALL_FCNTL,
    CALL_EPOLL,
    CALL_POLL,
    CALL_SELECT,
    CALL_FUTEX,
    CALL_WAIT4,
    CALL_WAITID,
    CALL_CLONE,
    CALL_SLEEP,
    CALL_RESTART,
};

/* What told who holds a futex. */
enum offcpu_futex {
    FUTEX_OF_KERNEL,     /* the kernel's own rules or fields */
    FUTEX_OF_LOCK,       /* the words around it, which look like a lock of glibc */
    FUTEX_OF_TIMED_LOCK, /* the same, in the kind of wait that condition variables make too */
    FUTEX_OF_JOIN,
    FUTEX_OF_RUNTIME, /* the host found a runtime's lock on the stack; `text` has its kind and name */
};

enum offcpu_child {
    CHILD_ENDING,
    CHILD_OF_VFORK,
};

enum offcpu_subject_type {
    SUBJECT_NONE,
    SUBJECT_PATH,      /* `text` */
    SUBJECT_ANONYMOUS, /* `text` */
    SUBJECT_PIPE,      /* `inode` */
    SUBJECT_SOCKET,    /* `inode` */
    SUBJECT_UNIX,      /* `inode`, and `text` if either end has an address */
    SUBJECT_INTERNET,  /* `protocol`, `local` and `remote` */
    SUBJECT_SWAP,
    SUBJECT_MMAP_LOCK,
    SUBJECT_SYMBOL, /* `text`, which may be a bare address of the kernel */
};

/* An IPv4 address is mapped to IPv6. */
struct offcpu_endpoint {
    __be32 address[4];
    __u32 port;
};

struct offcpu_subject {
    __u16 type, protocol;
    __u32 descriptors; /* of a poll; more than OFFCPU_POLLED stands for any such number */
    __u64 inode;
    __u64 other_end; /* the `key` of the open file whose process it waits for, or 0 */
    struct offcpu_endpoint local, remote;
    char text[OFFCPU_SUBJECT_BYTES];
};

/* A descriptor that may be the other end of a wait. */
struct offcpu_end {
    __u64 key; /* 0 only shows progress */
    __u64 started_at;
    struct offcpu_holder process;
};

#endif
