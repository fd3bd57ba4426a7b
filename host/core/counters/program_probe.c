#include "core/counters/program_probe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "core/bpf/cell_reader.h"
#include "core/bpf/program.h"
#include "core/system/descriptors.h"
#include "core/system/features.h"
#include "core/system/kernel_error.h"

enum {
    ENTRY,
    EXIT,
    SIDES
};

/* The cells of payers that a probe has room for. Older kernels have to allocate them all at once. */
enum {
    FEWEST_PAYER_CELLS = 16384,
    PAYER_CELLS_PER_CPU = 512,
    PREALLOCATED_PAYER_CELLS = 4096,
};

/* An array map that we see through memory, and a copy of it as of the last take. */
struct mapped {
    int fd;
    size_t size;
    volatile __u64 *live;
    __u64 *taken;
};

struct bs_program_probe {
    struct bs_prober_options options;
    struct mapped cpus, buckets;
    int payers_map;
    struct bs_cell_reader *payers; /* NULL without a split */
    int programs[SIDES], links[SIDES];
    struct bs_statistics statistics_taken;
    struct bs_program_probe_counts news;
    struct probe_histogram histograms[];
};

static uint32_t cells_in_use(const struct bs_program_probe *probe)
{
    return probe->options.by_verdict ? PROBE_CELLS : 1;
}

static size_t cell_offset(uint32_t index)
{
    return offsetof(struct probe_cpu, cells) + index * sizeof(struct probe_cell);
}

static size_t bytes_for_cpu(const struct bs_program_probe *probe)
{
    return roundup(cell_offset(cells_in_use(probe)), _Alignof(struct probe_cpu));
}

static volatile struct probe_cpu *live_cpu(const struct bs_program_probe *probe, uint32_t cpu)
{
    return (volatile struct probe_cpu *)((volatile char *)probe->cpus.live + cpu * bytes_for_cpu(probe));
}

static int open_mapped(struct mapped *map, const char *name, uint32_t count, uint32_t size,
                       struct bs_error *error)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
    map->size = (size_t)count * size;
    map->fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), size, count, &options);
    void *live =
        map->fd < 0 ? MAP_FAILED : mmap(NULL, map->size, PROT_READ | PROT_WRITE, MAP_SHARED, map->fd, 0);
    if (live == MAP_FAILED)
        return bs_fail_kernel(error, errno, BS_NEEDS_BPF, "cannot make the probe's tables");
    map->live = live;
    map->taken = calloc(count, size);
    return map->taken ? 0 : bs_fail_memory(error);
}

static void close_mapped(struct mapped *map)
{
    if (map->live)
        munmap((void *)map->live, map->size);
    bs_close(&map->fd);
    free(map->taken);
}

/* Stores how much each counter in `size` bytes at `offset` has grown since it was last taken. */
static void take_growth(struct mapped *map, size_t offset, size_t size, void *growth)
{
    __u64 *out = growth;
    for (size_t i = offset / sizeof(*out); i < (offset + size) / sizeof(*out); i++) {
        __u64 now = map->live[i];
        *out++ = now - map->taken[i];
        if (now != map->taken[i])
            map->taken[i] = now;
    }
}

static int open_payers(struct bs_program_probe *probe, bool by_payer, struct bs_error *error)
{
    for (uint32_t cpu = 0; cpu < probe->options.cpu_count; cpu++)
        live_cpu(probe, cpu)->takes_all = !by_payer;
    if (!by_payer || probe->options.split == SPLIT_NONE)
        return 0;
    bool grows = bs_kernel_allocates_in_probes();
    struct bs_cell_map map = {
        .key_bytes = sizeof(struct payer_key),
        .value_bytes = sizeof(struct probe_cell),
        .counter_bytes = sizeof(struct probe_cell),
        .capacity = grows ? MAX(FEWEST_PAYER_CELLS, PAYER_CELLS_PER_CPU * probe->options.cpu_count)
                          : PREALLOCATED_PAYER_CELLS,
    };
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = grows ? BPF_F_NO_PREALLOC : 0);
    map.fd = probe->payers_map = bpf_map_create(BPF_MAP_TYPE_HASH, "probe_payers", map.key_bytes,
                                                map.value_bytes, map.capacity, &options);
    if (map.fd < 0)
        return bs_fail_kernel(error, errno, BS_NEEDS_BPF, "cannot make the probe's tables");
    return (probe->payers = bs_cell_reader_open(map, error)) ? 0 : -1;
}

struct bs_program_probe *bs_program_probe_open(const struct bs_prober *prober, bool by_payer,
                                               struct bs_error *error)
{
    const struct bs_prober_options *options = bs_prober_options(prober);
    uint32_t meters = options->event_count + 1, histograms = options->with_histograms ? meters : 0;
    struct bs_program_probe *probe = calloc(1, sizeof(*probe) + histograms * sizeof(probe->histograms[0]));
    if (!probe) {
        bs_fail_memory(error);
        return NULL;
    }
    *probe = (struct bs_program_probe){
        .options = *options,
        .cpus.fd = -1,
        .buckets.fd = -1,
        .payers_map = -1,
        .programs = {-1, -1},
        .links = {-1, -1},
        .news = {.meter_count = meters, .histograms = histograms ? probe->histograms : NULL},
    };
    bs_raise_descriptor_limit();
    uint32_t all_histograms = options->cpu_count * cells_in_use(probe) * histograms;
    if (open_mapped(&probe->cpus, "probe_cpus", options->cpu_count, bytes_for_cpu(probe), error) == 0 &&
        open_payers(probe, by_payer, error) == 0 &&
        (!histograms || open_mapped(&probe->buckets, "probe_buckets", all_histograms,
                                    sizeof(struct probe_histogram), error) == 0))
        return probe;
    bs_program_probe_free(probe);
    return NULL;
}

static int fail_to_attach(int code, struct bs_error *error)
{
    if (code == EBUSY)
        return bs_fail(error, BS_UNSUPPORTED, "an freplace program has replaced it");
    if (code == E2BIG)
        return bs_fail(error, BS_UNSUPPORTED, "it has as many probes as the kernel allows");
    return bs_fail_kernel(error, code, BS_NEEDS_TRACING, "the kernel will not attach a probe to it");
}

static int attach(struct bs_program_probe *probe, const struct bs_prober *prober,
                  struct bs_prober_target target, struct bs_error *error)
{
    for (int side = ENTRY; side < SIDES; side++) {
        probe->programs[side] = bs_prober_load(prober, side == EXIT, target, error);
        if (probe->programs[side] < 0)
            return -1;
    }
    int verdict_offset = bs_prober_verdict_offset(prober, target, error);
    if (verdict_offset < 0)
        return -1;
    for (uint32_t cpu = 0; cpu < probe->options.cpu_count; cpu++)
        live_cpu(probe, cpu)->verdict_offset = verdict_offset;
    /* The exit probe comes last and goes first, so that it never sees a run whose entry went unseen. */
    for (int side = ENTRY; side < SIDES; side++) {
        probe->links[side] = bpf_raw_tracepoint_open(NULL, probe->programs[side]);
        if (probe->links[side] < 0)
            return fail_to_attach(errno, error);
    }
    return 0;
}

int bs_program_probe_attach(struct bs_program_probe *probe, const struct bs_prober *prober, uint32_t program,
                            uint32_t function, struct bs_error *error)
{
    bs_program_probe_detach(probe);
    struct bs_prober_target target = {bs_program_open(program, error), function, probe->cpus.fd,
                                      probe->buckets.fd, probe->payers_map};
    int result = target.program_fd < 0 ? -1 : attach(probe, prober, target, error);
    bs_close(&target.program_fd);
    if (result < 0)
        bs_program_probe_detach(probe);
    return result;
}

void bs_program_probe_unlink(struct bs_program_probe *probe)
{
    for (int side = EXIT; side >= ENTRY; side--)
        bs_close(&probe->links[side]);
}

void bs_program_probe_detach(struct bs_program_probe *probe)
{
    bs_program_probe_unlink(probe);
    for (int side = EXIT; side >= ENTRY; side--)
        bs_close(&probe->programs[side]);
    probe->statistics_taken = (struct bs_statistics){0};
}

const struct bs_program_probe_counts *bs_program_probe_take(struct bs_program_probe *probe, uint32_t *cursor)
{
    const struct probe_cell *taken_cell;
    struct bs_program_probe_counts *news = &probe->news;
    for (; *cursor < probe->options.cpu_count * cells_in_use(probe); ++*cursor) {
        uint32_t cpu = *cursor / cells_in_use(probe), index = *cursor % cells_in_use(probe);
        const volatile struct probe_cpu *live = live_cpu(probe, cpu);
        size_t offset = cpu * bytes_for_cpu(probe) + cell_offset(index);
        taken_cell = (const struct probe_cell *)((const char *)probe->cpus.taken + offset);
        if (live->cells[index].measured == taken_cell->measured &&
            live->cells[index].lost == taken_cell->lost)
            continue;

        take_growth(&probe->cpus, offset, sizeof(news->cell), &news->cell);
        size_t row = news->histograms ? news->meter_count * sizeof(struct probe_histogram) : 0;
        take_growth(&probe->buckets, *cursor * row, row, probe->histograms);
        news->cpu = cpu;
        news->has_verdict = probe->options.by_verdict && index < PROBE_VERDICTS;
        news->verdict = news->has_verdict ? (int32_t)live->verdicts[index] : 0;
        ++*cursor;
        return news;
    }
    return NULL;
}

int bs_program_probe_take_payer(struct bs_program_probe *probe, struct bs_program_probe_counts *news,
                                struct bs_error *error)
{
    if (!probe->payers)
        return 0;
    *news = (struct bs_program_probe_counts){.has_payer = true, .meter_count = probe->news.meter_count};
    int result = bs_cell_reader_next(probe->payers, &news->payer, &news->cell, error);
    news->cpu = news->payer.cpu;
    return result;
}

uint64_t bs_program_probe_runs(const struct bs_program_probe *probe)
{
    uint64_t runs = 0;
    for (uint32_t cpu = 0; cpu < probe->options.cpu_count; cpu++) {
        const volatile struct probe_cell *cells = live_cpu(probe, cpu)->cells;
        runs += live_cpu(probe, cpu)->elsewhere;
        for (uint32_t index = 0; index < cells_in_use(probe); index++)
            runs += cells[index].measured + cells[index].lost;
    }
    return runs;
}

/* Those that the probe counts itself, where the kernel does not. */
static uint64_t take_own_misses(struct bs_program_probe *probe)
{
    __u64 sum = 0, more = 0;
    for (uint32_t cpu = 0; cpu < probe->options.cpu_count; cpu++) {
        size_t offset = cpu * bytes_for_cpu(probe) + offsetof(struct probe_cpu, misses);
        take_growth(&probe->cpus, offset, sizeof(more), &more);
        sum += more;
    }
    return sum;
}

struct bs_statistics bs_program_probe_take_statistics(struct bs_program_probe *probe)
{
    struct bs_error ignored;
    struct bs_statistics before = probe->statistics_taken, now;
    if (probe->programs[EXIT] < 0 || bs_statistics_read(probe->programs[EXIT], &now, &ignored) < 0)
        return (struct bs_statistics){0};
    probe->statistics_taken = now;
    return (struct bs_statistics){now.runs - before.runs, now.nanoseconds - before.nanoseconds,
                                  now.misses - before.misses + take_own_misses(probe)};
}

int bs_program_probe_timed_runs(const struct bs_program_probe *probe, uint64_t *runs, struct bs_error *error)
{
    struct bs_statistics statistics = {0};
    int result = bs_statistics_read(probe->programs[EXIT], &statistics, error);
    *runs = statistics.runs;
    return result;
}

void bs_program_probe_reread(struct bs_program_probe *probe)
{
    for (uint32_t cpu = 0; cpu < probe->options.cpu_count; cpu++)
        live_cpu(probe, cpu)->reread = PROBE_REREAD;
}

void bs_program_probe_set_overheads(struct bs_program_probe *probe, uint32_t meter, uint64_t once,
                                    uint64_t twice)
{
    for (uint32_t cpu = 0; cpu < probe->options.cpu_count; cpu++) {
        live_cpu(probe, cpu)->overheads[0][meter] = once;
        live_cpu(probe, cpu)->overheads[1][meter] = twice;
    }
}

void bs_program_probe_free(struct bs_program_probe *probe)
{
    bs_program_probe_detach(probe);
    close_mapped(&probe->cpus);
    close_mapped(&probe->buckets);
    bs_cell_reader_close(probe->payers);
    bs_close(&probe->payers_map);
    free(probe);
}
