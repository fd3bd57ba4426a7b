#include "core/bpf/event_buffer.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

enum {
    BATCH_BYTES = 64 << 10,
    FORMAT_LOST = 1 << 4, /* PERF_FORMAT_LOST, which older headers lack */
};

/* A ring is one queue, and a perf buffer has one for each CPU. Positions count bytes, and only grow. */
struct event_queue {
    const uint64_t *producer, *consumer;
    uint64_t mark;
};

struct bs_event_buffer {
    int map;
    struct ring_buffer *ring;
    void *ring_positions; /* mapped here, since libbpf shows them only from 1.3 */
    struct perf_buffer *perf;
    BS_ARRAY(struct event_queue) queues;
    size_t page, queue_bytes, next_queue, largest_record;
    struct bs_event_batch batch;
    bool lacked_memory, counts_all_losses;
    uint64_t reported_lost, dropped, times_near_full;
};

struct perf_raw_sample {
    struct perf_event_header header;
    uint32_t size;
    char data[];
};

struct perf_lost_samples {
    struct perf_event_header header;
    uint64_t id, count;
};

static bool make_room(struct bs_event_batch *batch, size_t size)
{
    if (batch->bytes && batch->size + size <= batch->capacity)
        return true;
    size_t capacity = MAX(2 * (batch->size + size), (size_t)BATCH_BYTES);
    char *bytes = realloc(batch->bytes, capacity);
    if (!bytes)
        return false;
    batch->bytes = bytes;
    batch->capacity = capacity;
    return true;
}

/* libbpf passes a record whatever its callback says, so one that cannot be kept counts as lost. */
static bool keep_record(struct bs_event_buffer *buffer, const void *data, size_t size)
{
    struct bs_error unused;
    struct bs_event_batch *batch = &buffer->batch;
    size_t padded = roundup(size, sizeof(uint64_t));
    struct bs_batch_record *record = make_room(batch, padded) ? BS_PUSH(&batch->records, &unused) : NULL;
    if (!record) {
        buffer->lacked_memory = true;
        buffer->dropped++;
        return false;
    }
    *record = (struct bs_batch_record){batch->size, size};
    memcpy(batch->bytes + batch->size, data, size);
    memset(batch->bytes + batch->size + size, 0, padded - size);
    batch->size += padded;
    buffer->largest_record = MAX(buffer->largest_record, size);
    return true;
}

/* libbpf goes on for as long as records come, unless this fails. */
static int on_ring_record(void *context, void *data, size_t size)
{
    struct bs_event_buffer *buffer = context;
    if (!keep_record(buffer, data, size))
        return -ENOMEM;
    size_t taken = buffer->batch.size + buffer->batch.records.count * BPF_RINGBUF_HDR_SZ;
    return taken < MIN((size_t)BATCH_BYTES, buffer->queue_bytes / 8) ? 0 : -EAGAIN;
}

static enum bpf_perf_event_ret on_perf_record(void *context, int cpu, struct perf_event_header *header)
{
    (void)cpu;
    struct bs_event_buffer *buffer = context;
    if (header->type == PERF_RECORD_LOST)
        buffer->reported_lost += ((const struct perf_lost_samples *)header)->count;
    if (header->type != PERF_RECORD_SAMPLE)
        return LIBBPF_PERF_EVENT_CONT;
    const struct perf_raw_sample *sample = (const struct perf_raw_sample *)header;
    bool has_room = keep_record(buffer, sample->data, sample->size) && buffer->batch.size < BATCH_BYTES;
    return has_room ? LIBBPF_PERF_EVENT_CONT : LIBBPF_PERF_EVENT_DONE;
}

static int add_queue(struct bs_event_buffer *buffer, const void *producer, const void *consumer,
                     struct bs_error *error)
{
    struct event_queue *queue = BS_PUSH(&buffer->queues, error);
    if (!queue)
        return -1;
    *queue = (struct event_queue){.producer = producer, .consumer = consumer};
    return 0;
}

static int open_ring(struct bs_event_buffer *buffer, const struct bpf_map_info *map, struct bs_error *error)
{
    buffer->queue_bytes = map->max_entries;
    buffer->ring = ring_buffer__new(buffer->map, on_ring_record, buffer, NULL);
    char *positions =
        buffer->ring ? mmap(NULL, 2 * buffer->page, PROT_READ, MAP_SHARED, buffer->map, 0) : MAP_FAILED;
    if (positions == MAP_FAILED)
        return bs_fail_kernel(error, errno, BS_NEEDS_BPF, "cannot map the ring buffer %s", map->name);
    buffer->ring_positions = positions;
    return add_queue(buffer, positions + buffer->page, positions, error);
}

static struct perf_buffer *new_perf_buffer(struct bs_event_buffer *buffer)
{
    /* A wake-up for each record would cost the sender an interrupt for each. */
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_type = PERF_SAMPLE_RAW,
        .sample_period = 1,
        .read_format = buffer->counts_all_losses ? FORMAT_LOST : 0,
        .watermark = 1,
        .wakeup_watermark = buffer->queue_bytes / 8,
    };
    return perf_buffer__new_raw(buffer->map, buffer->queue_bytes / buffer->page, &attr, on_perf_record,
                                buffer, NULL);
}

static int open_perf(struct bs_event_buffer *buffer, const struct bpf_map_info *map, size_t bytes_per_cpu,
                     struct bs_error *error)
{
    buffer->queue_bytes = MAX(bytes_per_cpu, buffer->page);
    /* The buffer tells of a loss only with the next record that fits, so the last losses need this count. */
    buffer->counts_all_losses = true;
    buffer->perf = new_perf_buffer(buffer);
    if (!buffer->perf && errno == EMFILE) {
        bs_raise_descriptor_limit();
        buffer->perf = new_perf_buffer(buffer);
    }
    if (!buffer->perf && errno == EINVAL) {
        buffer->counts_all_losses = false;
        buffer->perf = new_perf_buffer(buffer);
    }
    if (!buffer->perf)
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot open the perf buffer %s", map->name);
    for (size_t i = 0; i < perf_buffer__buffer_cnt(buffer->perf); i++) {
        void *start;
        size_t size;
        perf_buffer__buffer(buffer->perf, (int)i, &start, &size);
        const struct perf_event_mmap_page *header = start;
        if (add_queue(buffer, &header->data_head, &header->data_tail, error) < 0)
            return -1;
    }
    return 0;
}

static int open_map(struct bs_event_buffer *buffer, int map, size_t bytes_per_cpu, struct bs_error *error)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);
    buffer->map = fcntl(map, F_DUPFD_CLOEXEC, 0);
    if (buffer->map < 0 || bpf_obj_get_info_by_fd(buffer->map, &info, &size) < 0)
        return bs_fail_errno(error, errno, "cannot open a buffer of events");
    if (info.type == BPF_MAP_TYPE_RINGBUF)
        return open_ring(buffer, &info, error);
    if (info.type == BPF_MAP_TYPE_PERF_EVENT_ARRAY)
        return open_perf(buffer, &info, bytes_per_cpu, error);
    return bs_fail(error, BS_BAD_DATA, "%s is neither a ring buffer nor a perf buffer", info.name);
}

struct bs_event_buffer *bs_event_buffer_open(int map, size_t bytes_per_cpu, struct bs_error *error)
{
    struct bs_event_buffer *buffer = calloc(1, sizeof(*buffer));
    if (!buffer) {
        bs_fail_memory(error);
        return NULL;
    }
    buffer->page = sysconf(_SC_PAGESIZE);
    if (open_map(buffer, map, bytes_per_cpu, error) == 0)
        return buffer;
    bs_event_buffer_close(buffer);
    return NULL;
}

void bs_event_buffer_close(struct bs_event_buffer *buffer)
{
    if (!buffer)
        return;
    ring_buffer__free(buffer->ring);
    perf_buffer__free(buffer->perf);
    if (buffer->ring_positions)
        munmap(buffer->ring_positions, 2 * buffer->page);
    bs_close(&buffer->map);
    free(buffer->queues.items);
    free(buffer->batch.bytes);
    free(buffer->batch.records.items);
    free(buffer);
}

int bs_event_buffer_descriptor(const struct bs_event_buffer *buffer)
{
    return buffer->ring ? ring_buffer__epoll_fd(buffer->ring) : perf_buffer__epoll_fd(buffer->perf);
}

static size_t sent_since(const struct event_queue *queue, uint64_t position)
{
    return __atomic_load_n(queue->producer, __ATOMIC_ACQUIRE) - position;
}

/* Only reading makes room, so the queue has held no more than was sent since the consumer's `position`. */
static void note_fullness(struct bs_event_buffer *buffer, const struct event_queue *queue, uint64_t position)
{
    size_t margin = MAX(buffer->queue_bytes / 4, 2 * buffer->largest_record);
    size_t most_held = sent_since(queue, position);
    if (most_held > 0 && most_held + margin > buffer->queue_bytes)
        buffer->times_near_full++;
}

static void read_queue(struct bs_event_buffer *buffer, size_t index)
{
    const struct event_queue *queue = &buffer->queues.items[index];
    uint64_t before = *queue->consumer;
    if (buffer->ring)
        ring_buffer__consume(buffer->ring);
    else if (perf_buffer__consume_buffer(buffer->perf, index) < 0)
        buffer->lacked_memory = true;
    note_fullness(buffer, queue, before);
}

struct bs_event_batch *bs_event_buffer_read(struct bs_event_buffer *buffer, struct bs_error *error)
{
    struct bs_event_batch *batch = &buffer->batch;
    batch->size = batch->records.count = 0;
    buffer->lacked_memory = false;
    /* The CPUs take turns, so that a busy one does not keep the others waiting. */
    for (size_t i = 0; i < buffer->queues.count && batch->size < BATCH_BYTES; i++) {
        read_queue(buffer, buffer->next_queue);
        buffer->next_queue = (buffer->next_queue + 1) % buffer->queues.count;
    }
    if (buffer->lacked_memory && batch->records.count == 0) {
        bs_fail_memory(error);
        return NULL;
    }
    return batch;
}

bool bs_event_buffer_has_records(const struct bs_event_buffer *buffer)
{
    for (size_t i = 0; i < buffer->queues.count; i++)
        if (sent_since(&buffer->queues.items[i], *buffer->queues.items[i].consumer) > 0)
            return true;
    return false;
}

void bs_event_buffer_mark(struct bs_event_buffer *buffer)
{
    for (size_t i = 0; i < buffer->queues.count; i++)
        buffer->queues.items[i].mark = sent_since(&buffer->queues.items[i], 0);
}

bool bs_event_buffer_reached_mark(const struct bs_event_buffer *buffer)
{
    for (size_t i = 0; i < buffer->queues.count; i++)
        if (*buffer->queues.items[i].consumer < buffer->queues.items[i].mark)
            return false;
    return true;
}

int bs_event_buffer_status(struct bs_event_buffer *buffer, struct bs_event_buffer_status *status,
                           struct bs_error *error)
{
    uint64_t lost = buffer->counts_all_losses ? 0 : buffer->reported_lost;
    for (size_t i = 0; i < buffer->queues.count; i++) {
        note_fullness(buffer, &buffer->queues.items[i], *buffer->queues.items[i].consumer);
        struct {
            uint64_t value, lost;
        } reading = {0};
        if (buffer->counts_all_losses &&
            read(perf_buffer__buffer_fd(buffer->perf, i), &reading, sizeof(reading)) < 0)
            return bs_fail_errno(error, errno, "cannot read a perf buffer's count of losses");
        lost += reading.lost;
    }
    *status = (struct bs_event_buffer_status){
        .lost = lost + buffer->dropped,
        .counts_all_losses = buffer->counts_all_losses,
        .times_near_full = buffer->times_near_full,
    };
    return 0;
}
