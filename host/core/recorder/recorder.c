#include "core/recorder/recorder.h"

#include <stdlib.h>

#include "core/system/worker.h"

struct bs_recorder {
    struct bs_worker *worker, *drainer;
    struct bs_recording recording;
};

/* The arguments of a call, of which each kind uses a few. */
struct recorder_call {
    struct bs_recorder *recorder;
    const struct bs_recording_options *options;
    const struct perf_event_attr *event;
    const char *name;
    const struct bs_sampler_place *place;
    const struct bs_target_set *targets;
    pid_t pid;
    uint32_t program_id;
    struct bs_result_request request;
    struct bs_recording_result *result;
};

static int call(struct bs_recorder *recorder, bs_call *function, struct recorder_call arguments,
                struct bs_error *error)
{
    arguments.recorder = recorder;
    return bs_worker_call(recorder->worker, function, &arguments, error);
}

static uint64_t drain_round(void *context)
{
    struct bs_recorder *recorder = context;
    uint64_t due = bs_recording_collect(&recorder->recording);
    bs_worker_wake(recorder->worker);
    return due;
}

static uint64_t recording_round(void *context)
{
    return bs_recording_poll(context);
}

static void watch(struct bs_rounds *rounds, int descriptor)
{
    rounds->descriptors[rounds->descriptor_count++] = descriptor;
}

static void begin_draining(struct bs_recorder *recorder)
{
    const struct bs_recording *recording = &recorder->recording;
    struct bs_rounds rounds = {.round = drain_round, .context = recorder};
    if (recording->sampler)
        watch(&rounds, bs_sample_queue_descriptor(bs_sampler_queue(recording->sampler)));
    if (recording->wall)
        watch(&rounds, bs_record_ring_descriptor(bs_probes_ring(bs_wall_recorder_probes(recording->wall))));
    bs_worker_set_rounds(recorder->drainer, &rounds);
}

static void begin_recording(struct bs_recorder *recorder)
{
    const struct bs_symbolizers *symbolizers = &recorder->recording.symbolizers;
    struct bs_rounds rounds = {.round = recording_round, .context = &recorder->recording};
    watch(&rounds, bs_bpf_code_descriptor(bs_kernel_symbolizer_bpf(symbolizers->kernel)));
    if (symbolizers->user)
        watch(&rounds, bs_symbolizer_descriptor(symbolizers->user));
    bs_worker_set_rounds(recorder->worker, &rounds);
}

static void end_rounds(struct bs_recorder *recorder)
{
    bs_worker_set_rounds(recorder->drainer, &(struct bs_rounds){0});
    bs_worker_set_rounds(recorder->worker, &(struct bs_rounds){0});
}

static int open_recording(void *context, struct bs_error *error)
{
    struct recorder_call *arguments = context;
    return bs_recording_open(&arguments->recorder->recording, arguments->options, error);
}

struct bs_recorder *bs_recorder_open(const struct bs_recording_options *options, struct bs_error *error)
{
    struct bs_recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder) {
        bs_fail_memory(error);
        return NULL;
    }
    if ((recorder->worker = bs_worker_open("bpfscript-rec", error)) &&
        (recorder->drainer = bs_worker_open("bpfscript-drain", error)) &&
        call(recorder, open_recording, (struct recorder_call){.options = options}, error) == 0)
        return recorder;
    bs_recorder_close(recorder);
    return NULL;
}

static int close_recording(void *context, struct bs_error *error)
{
    (void)error;
    struct bs_recorder *recorder = ((struct recorder_call *)context)->recorder;
    end_rounds(recorder);
    bs_recording_close(&recorder->recording);
    return 0;
}

void bs_recorder_close(struct bs_recorder *recorder)
{
    /* A fork may have copied the recording in the middle of a change, so a child cannot free it. */
    struct bs_error forked;
    if (!recorder ||
        (recorder->drainer && call(recorder, close_recording, (struct recorder_call){0}, &forked) < 0))
        return;
    bs_worker_close(recorder->drainer);
    bs_worker_close(recorder->worker);
    free(recorder);
}

static int fail_without_sampler(struct bs_error *error)
{
    return bs_fail(error, BS_UNSUPPORTED, "this recording takes no on-CPU samples");
}

static int choose(void *context, struct bs_error *error)
{
    struct recorder_call *arguments = context;
    struct bs_sampler *sampler = arguments->recorder->recording.sampler;
    return sampler ? bs_sampler_choose(sampler, arguments->targets, arguments->pid, error)
                   : fail_without_sampler(error);
}

int bs_recorder_choose(struct bs_recorder *recorder, const struct bs_target_set *targets, pid_t held,
                       struct bs_error *error)
{
    return call(recorder, choose, (struct recorder_call){.targets = targets, .pid = held}, error);
}

static int add_event(void *context, struct bs_error *error)
{
    struct recorder_call *arguments = context;
    struct bs_sampler *sampler = arguments->recorder->recording.sampler;
    if (!sampler)
        return fail_without_sampler(error);
    return bs_sampler_add(sampler, arguments->event, arguments->name, arguments->place, error);
}

int bs_recorder_sample(struct bs_recorder *recorder, const struct perf_event_attr *event, const char *name,
                       const struct bs_sampler_place *place, struct bs_error *error)
{
    return call(recorder, add_event, (struct recorder_call){.event = event, .name = name, .place = place},
                error);
}

static int follow(void *context, struct bs_error *error)
{
    struct recorder_call *arguments = context;
    struct bs_symbolizer *symbolizer = arguments->recorder->recording.symbolizers.user;
    return symbolizer ? bs_symbolizer_follow(symbolizer, arguments->pid, error) : 0;
}

int bs_recorder_follow(struct bs_recorder *recorder, pid_t pid, struct bs_error *error)
{
    return call(recorder, follow, (struct recorder_call){.pid = pid}, error);
}

static int learn(void *context, struct bs_error *error)
{
    (void)error;
    struct recorder_call *arguments = context;
    bs_bpf_code_learn(bs_kernel_symbolizer_bpf(arguments->recorder->recording.symbolizers.kernel),
                      arguments->program_id);
    return 0;
}

int bs_recorder_learn(struct bs_recorder *recorder, uint32_t program_id, struct bs_error *error)
{
    return call(recorder, learn, (struct recorder_call){.program_id = program_id}, error);
}

int bs_recorder_span_maps(struct bs_recorder *recorder, struct bs_span_maps *maps, struct bs_error *error)
{
    /* None of these changes once the recording is open, so any thread may read them. */
    const struct bs_recording *recording = &recorder->recording;
    if (!recording->spans)
        return bs_fail(error, BS_UNSUPPORTED, "this recording has no spans");
    const struct bs_probes *probes = bs_wall_recorder_probes(recording->wall);
    *maps = (struct bs_span_maps){bs_probes_thread_map(probes), bs_probes_ring_map(probes),
                                  bs_span_recorder_sums(recording->spans)};
    return 0;
}

static int start(void *context, struct bs_error *error)
{
    struct recorder_call *arguments = context;
    struct bs_recorder *recorder = arguments->recorder;
    /* First, since the programs fill their ring while the start reads the stacks of sleeping threads. */
    begin_draining(recorder);
    if (bs_recording_start(&recorder->recording, arguments->pid, error) < 0) {
        end_rounds(recorder);
        return -1;
    }
    begin_recording(recorder);
    return 0;
}

int bs_recorder_start(struct bs_recorder *recorder, pid_t held, struct bs_error *error)
{
    return call(recorder, start, (struct recorder_call){.pid = held}, error);
}

static int stop(void *context, struct bs_error *error)
{
    struct bs_recorder *recorder = ((struct recorder_call *)context)->recorder;
    int result = bs_recording_stop(&recorder->recording, error);
    end_rounds(recorder);
    return result;
}

int bs_recorder_stop(struct bs_recorder *recorder, struct bs_error *error)
{
    return call(recorder, stop, (struct recorder_call){0}, error);
}

static int read_result(void *context, struct bs_error *error)
{
    struct recorder_call *arguments = context;
    return bs_recording_read(&arguments->recorder->recording, arguments->request, arguments->result, error);
}

int bs_recorder_read(struct bs_recorder *recorder, struct bs_result_request request,
                     struct bs_recording_result *result, struct bs_error *error)
{
    return call(recorder, read_result, (struct recorder_call){.request = request, .result = result}, error);
}
