/* Reads the counts that the kernel keeps of its maps' entries. It takes no lock and touches no entry. */
#include "map_counts.h"

#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

struct bpf_map {
    enum bpf_map_type map_type;
    __u32 map_flags;
    __u32 id;
    __s64 *elem_count;
} KERNEL_TYPE;

struct bpf_iter__bpf_map {
    struct bpf_iter_meta *meta;
    struct bpf_map *map;
} KERNEL_TYPE;

struct bpf_htab {
    struct {
        int counter;
    } count;
    bool use_percpu_counter;
} KERNEL_TYPE;

struct lpm_trie {
    unsigned long n_entries;
} KERNEL_TYPE;

struct bpf_queue_stack {
    __u32 head, tail, size;
} KERNEL_TYPE;

struct bpf_ringbuf {
    unsigned long consumer_pos, producer_pos;
} KERNEL_TYPE;

struct bpf_ringbuf_map {
    struct bpf_ringbuf *rb;
} KERNEL_TYPE;

/* Since Linux 6.6. It needs the field `elem_count`, which some older kernels have too. */
extern __s64 bpf_map_sum_elem_count(const struct bpf_map *map) __ksym __weak;

enum {
    NOT_COUNTED = -1
};

/* Each kind of map begins with its struct bpf_map. */
#define READ_AS(type, map, field) BPF_CORE_READ((const struct type *)(map), field)

static __always_inline __s64 entries_of_hash_table(const struct bpf_map *map, bool can_sum)
{
    if (can_sum && bpf_core_field_exists(map->elem_count)) {
        /* The CPUs' parts are read one after another, so their sum can be below zero. */
        __s64 sum = bpf_map_sum_elem_count(map);
        return sum < 0 ? 0 : sum;
    }
    /* Older kernels count only what they allocate, and in a large table only roughly. */
    const struct bpf_htab *table = (const void *)map;
    bool is_rough =
        bpf_core_field_exists(table->use_percpu_counter) && BPF_CORE_READ(table, use_percpu_counter);
    return map->map_flags & BPF_F_NO_PREALLOC && !is_rough ? BPF_CORE_READ(table, count.counter)
                                                           : NOT_COUNTED;
}

static __always_inline __s64 entries_of_queue(const struct bpf_map *map)
{
    __s64 ahead = (__s64)READ_AS(bpf_queue_stack, map, head) - READ_AS(bpf_queue_stack, map, tail);
    return ahead < 0 ? ahead + READ_AS(bpf_queue_stack, map, size) : ahead;
}

/* In this order, what goes through the ring between the two readings is not taken for a backlog. */
static __always_inline __s64 unread_bytes(const struct bpf_map *map)
{
    const struct bpf_ringbuf *ring = READ_AS(bpf_ringbuf_map, map, rb);
    __u64 written = BPF_CORE_READ(ring, producer_pos);
    __s64 unread = written - BPF_CORE_READ(ring, consumer_pos);
    return unread < 0 ? 0 : unread;
}

static __always_inline __s64 entries_of(const struct bpf_map *map, bool can_sum)
{
    switch (map->map_type) {
    case BPF_MAP_TYPE_HASH:
    case BPF_MAP_TYPE_PERCPU_HASH:
    case BPF_MAP_TYPE_LRU_HASH:
    case BPF_MAP_TYPE_LRU_PERCPU_HASH:
    case BPF_MAP_TYPE_HASH_OF_MAPS:
        return entries_of_hash_table(map, can_sum);
    case BPF_MAP_TYPE_LPM_TRIE:
        return (__u32)READ_AS(lpm_trie, map, n_entries);
    case BPF_MAP_TYPE_QUEUE:
    case BPF_MAP_TYPE_STACK:
        return entries_of_queue(map);
    case BPF_MAP_TYPE_RINGBUF:
    case BPF_MAP_TYPE_USER_RINGBUF:
        return unread_bytes(map);
    default:
        return NOT_COUNTED;
    }
}

static __always_inline int write_count(struct bpf_iter__bpf_map *context, bool can_sum)
{
    const struct bpf_map *map = context->map;
    __s64 entries = map ? entries_of(map, can_sum) : NOT_COUNTED;
    if (map && entries >= 0) {
        struct map_count count = {map->id, entries < 0xffffffff ? entries : 0xffffffff};
        bpf_seq_write(context->meta->seq, &count, sizeof(count));
    }
    return 0;
}

SEC("iter/bpf_map")
int bpfscript_maps(struct bpf_iter__bpf_map *context)
{
    return write_count(context, true);
}

/* For the kernels that refuse the one above. */
SEC("iter/bpf_map")
int bpfscript_maps_unsummed(struct bpf_iter__bpf_map *context)
{
    return write_count(context, false);
}
