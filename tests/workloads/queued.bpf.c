/* As timer.bpf.c, on a work queue. Linux has those from 6.10 on. */

/* The kernel finds the struct by its name, which only the newer headers declare. */
#define bpf_wq declared_bpf_wq
#include "deferred.h"
#undef bpf_wq

struct bpf_wq {
    __u64 __opaque[2]; /* NOLINT: the kernel's name */
} __attribute__((aligned(8)));

struct entry {
    struct bpf_wq queue;
};

typedef int (*callback)(void *map, int *key, void *value);

extern int bpf_wq_init(struct bpf_wq *queue, void *map, unsigned int flags) __ksym;
extern int bpf_wq_start(struct bpf_wq *queue, unsigned int flags) __ksym;
#ifdef IMPLICIT_ARGUMENTS
extern int bpf_wq_set_callback(struct bpf_wq *queue, callback function, unsigned int flags) __ksym;
#else
extern int bpf_wq_set_callback_impl(struct bpf_wq *queue, callback function, unsigned int flags,
                                    void *unused) __ksym;
#define bpf_wq_set_callback(queue, function, flags) bpf_wq_set_callback_impl(queue, function, flags, NULL)
#endif

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct entry);
} queues SEC(".maps");

static int collect_garbage(void *map, int *key, void *value)
{
    if (work())
        bpf_wq_start(&((struct entry *)value)->queue, 0);
    return 0;
}

SEC("tc")
int defers(struct __sk_buff *packet)
{
    __u32 key = 0;
    struct entry *entry = bpf_map_lookup_elem(&queues, &key);
    if (entry) {
        bpf_wq_init(&entry->queue, &queues, 0);
        bpf_wq_set_callback(&entry->queue, collect_garbage, 0);
        bpf_wq_start(&entry->queue, 0);
    }
    return 0;
}
