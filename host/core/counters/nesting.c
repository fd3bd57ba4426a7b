#include "core/counters/nesting.h"

#include <stdlib.h>
#include <string.h>

#include "core/perf/sample.h"
#include "core/symbols/bpf_code.h"

enum {
    SAMPLE_BYTES = 512,
    SMALLEST_RING = 8 << 10,
};

/* A big machine's CPUs each get less than a sample a second, so the period is scaled afterwards. */
static const struct bs_sample_form form = {.frequency = 1};

struct bs_nesting {
    struct bs_rings *rings;
    struct bs_bpf_code *code;
    bs_nesting_samples samples;
};

struct bs_nesting *bs_nesting_open(double frequency, struct bs_error *error)
{
    struct bs_nesting *nesting = calloc(1, sizeof(*nesting));
    if (!nesting) {
        bs_fail_memory(error);
        return NULL;
    }
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
    bs_sample_ask(&attr, &form);
    attr.sample_period = (uint64_t)((double)attr.sample_period / frequency);
    size_t bytes = SMALLEST_RING;
    while ((double)bytes < 2 * frequency * SAMPLE_BYTES)
        bytes *= 2;

    nesting->code = bs_bpf_code_open(error);
    nesting->rings = nesting->code ? bs_rings_open(bytes, bytes / 2, error) : NULL;
    if (nesting->rings && bs_rings_attach(nesting->rings, &attr, -1, -1, 0, "cpu-clock", error) == 0)
        return nesting;
    bs_nesting_free(nesting);
    return NULL;
}

void bs_nesting_free(struct bs_nesting *nesting)
{
    bs_rings_close(nesting->rings);
    bs_bpf_code_close(nesting->code);
    free(nesting->samples.items);
    free(nesting);
}

/*
 * A frame that BPF code called directly belongs to its caller's run. So does one of the same program below a
 * helper, as in bpf_loop, or below a probe's trampoline, which is a single frame.
 */
static bool begins_run(const struct bs_frame *frame, uint32_t outer_program, size_t kernel_frames)
{
    if (!outer_program)
        return true;
    if (frame->program_id != outer_program)
        return kernel_frames > 0;
    return kernel_frames > 1 && frame->name && frame->object && strcmp(frame->name, frame->object) == 0;
}

static struct bs_nested_runs runs_on(struct bs_bpf_code *code, const struct bs_kernel_stack *stack)
{
    struct bs_nested_runs runs = {0};
    uint32_t outer_program = 0;
    size_t kernel_frames = 0;
    for (size_t i = stack->count; i-- > 0 && runs.count < BS_LENGTH(runs.programs);) {
        struct bs_frame frame;
        uint64_t callee;
        if (!bs_bpf_code_symbolize(code, stack->addresses[i], stack->time, &frame, &callee) ||
            !frame.program_id) {
            kernel_frames++;
            continue;
        }
        if (begins_run(&frame, outer_program, kernel_frames))
            runs.programs[runs.count++] = frame.program_id;
        outer_program = frame.program_id;
        kernel_frames = 0;
    }
    return runs;
}

const bs_nesting_samples *bs_nesting_take(struct bs_nesting *nesting, struct bs_error *error)
{
    uint64_t horizon = bs_rings_refresh(nesting->rings);
    if (bs_bpf_code_drain(nesting->code, error) < 0)
        return NULL;
    nesting->samples.count = 0;
    struct bs_record record;
    while (bs_rings_next(nesting->rings, horizon, &record)) {
        if (record.type != PERF_RECORD_SAMPLE)
            continue;
        struct bs_sample sample;
        bs_sample_read(&record, &form, &sample);
        struct bs_nested_runs runs = runs_on(nesting->code, &sample.kernel);
        if (runs.count == 0)
            continue;
        struct bs_nested_runs *slot = BS_PUSH(&nesting->samples, error);
        if (!slot)
            return NULL;
        *slot = runs;
    }
    bs_bpf_code_forget(nesting->code, horizon);
    return &nesting->samples;
}
