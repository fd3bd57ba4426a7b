/* What the kernel's walk of all open files tells about one that has a program on it. */
#ifndef BS_BPF_FILE_PLACES_H
#define BS_BPF_FILE_PLACES_H

#include <linux/types.h>

enum file_place_kind {
    PLACE_SOCKET,
    PLACE_REUSEPORT,
    PLACE_FANOUT,
    PLACE_PERF_EVENT,
};

/* It has no padding, and nothing that differs among the connections of one server. */
struct file_place {
    __u32 program, kind, pid;
    __u32 netns; /* the inode of a socket's namespace */
    __u64 event_config;
    __u32 event_type;
    __u16 family, protocol;
    __u64 port;    /* 0 for a socket that is connected, or not bound */
    char name[16]; /* of the interface of a packet socket, or of the PMU of an event */
    char comm[16];
};

#endif
