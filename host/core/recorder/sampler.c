/* Opens a sampler's events, and decides what filters and extends them. sampler_drain.c takes the samples. */
#include "core/recorder/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "core/perf/ring_events.h"
#include "core/recorder/guarded_programs.h"
#include "core/recorder/sampler_state.h"
#include "core/system/descriptors.h"
#include "core/unwind/python/python_programs.h"

struct bs_sampler *bs_sampler_open(const struct bs_sampler_options *options, struct bs_error *error)
{
    bool has_threads = options->symbolizers.user != NULL, has_labels = has_threads || options->payers;
    struct bs_sampler *sampler = calloc(1, sizeof(*sampler));
    if (!sampler || (has_labels && !(sampler->comms = calloc(1, sizeof(*sampler->comms))))) {
        free(sampler);
        bs_fail_memory(error);
        return NULL;
    }
    sampler->options = *options;
    sampler->filter = -1;
    sampler->form = (struct bs_sample_form){
        .frequency = options->frequency,
        .period = options->period,
        .threads = has_threads,
        .labels = has_labels,
        .stack_bytes = bs_sample_stack_bytes(options->copying),
        .has_unfiltered =
            options->spans && !options->period && bs_guarded_program_exists(&(uint32_t){0}, false),
    };
    sampler->queue = bs_sample_queue_open(&sampler->form, options->backlog_bytes, error);
    sampler->extension.queue = sampler->queue;
    if (sampler->queue)
        return sampler;
    bs_sampler_close(sampler);
    return NULL;
}

void bs_sampler_close(struct bs_sampler *sampler)
{
    if (!sampler)
        return;
    bs_sample_queue_close(sampler->queue);
    bs_sample_filter_close(sampler->own_filter);
    bs_python_samples_close(sampler->python);
    bs_sample_extension_close(&sampler->extension);
    bs_held_parts_free(&sampler->parts);
    free(sampler->comms);
    free(sampler->family);
    free(sampler->only_pids.items);
    free(sampler);
}

void bs_sampler_filter(struct bs_sampler *sampler, int program, const struct bpf_object *object)
{
    sampler->filter = program;
    sampler->filter_object = object;
}

/* A filter could cost an exact count some events, and would not reach the threads that have inherited one. */
const struct bs_sample_extension *bs_sampler_extend(struct bs_sampler *sampler)
{
    if (sampler->filter < 0 && sampler->form.threads && !sampler->keeps_idle && !sampler->is_per_thread)
        bs_sample_extension_start(&sampler->extension, sampler->options.copying);
    return sampler->extension.object ? &sampler->extension : NULL;
}

static void add_python_frames(struct bs_sampler *sampler)
{
    struct bs_symbolizer *user = sampler->options.symbolizers.user;
    const struct bs_python_programs *python = user ? bs_symbolizer_python(user) : NULL;
    if (!python || !python->has_any || sampler->has_tried_python)
        return;
    sampler->has_tried_python = true;
    if (bs_sampler_extend(sampler))
        sampler->python = bs_python_samples_open(&sampler->extension, python->map, &sampler->python_failure);
}

int bs_sampler_follow(struct bs_sampler *sampler, struct bs_error *error)
{
    int result = bs_symbolizers_drain(&sampler->options.symbolizers, error);
    add_python_frames(sampler);
    return result;
}

const char *bs_sampler_copy_obstacle(const struct bs_sampler *sampler)
{
    if (sampler->extension.object || sampler->extension.obstacle)
        return sampler->extension.obstacle;
    return sampler->keeps_idle ? "the event is a tracepoint or a software count"
                               : "that needs Linux 5.17, BTF and CAP_BPF";
}

int bs_sampler_choose(struct bs_sampler *sampler, const struct bs_target_set *targets, pid_t held,
                      struct bs_error *error)
{
    if (sampler->filter >= 0 || !sampler->comms)
        return bs_fail(error, BS_UNSUPPORTED, "this recording cannot take a choice of threads");
    if (!sampler->form.threads)
        return bs_process_family_add(&sampler->family, targets, error);
    if (!(sampler->own_filter = bs_sample_filter_open(targets, held, sampler->options.copying, error)))
        return -1;
    bs_sampler_filter(sampler, bs_sample_filter_program(sampler->own_filter),
                      bs_sample_filter_object(sampler->own_filter));
    for (size_t i = 0; i < targets->count; i++)
        bs_comms_find(sampler->comms, (pid_t)targets->ids[i].id);
    return 0;
}

/* A span's time in the programs that a filter cannot see would otherwise go to its other stacks. */
static int add_unfiltered(struct bs_sampler *sampler, struct perf_event_attr attr, const char *name,
                          const struct bs_sampler_place *place, struct bs_error *error)
{
    if (!sampler->form.has_unfiltered || !sampler->is_clock || attr.exclude_kernel)
        return 0;
    bs_sample_ask_unfiltered(&attr, &sampler->form);
    return bs_sample_queue_attach(sampler->queue, &attr, place->tid, place->cpu, BS_RING_UNFILTERED, name,
                                  error);
}

int bs_sampler_add(struct bs_sampler *sampler, const struct perf_event_attr *event, const char *name,
                   const struct bs_sampler_place *place, struct bs_error *error)
{
    struct perf_event_attr attr = *event;
    bs_sample_ask(&attr, &sampler->form);
    sampler->is_clock = bs_event_is_clock(&attr);
    sampler->keeps_idle =
        attr.type == PERF_TYPE_TRACEPOINT || (attr.type == PERF_TYPE_SOFTWARE && !sampler->is_clock);
    sampler->is_per_thread |= place->tid >= 0;
    sampler->cpu_count += !sampler->is_sampled[place->cpu];
    sampler->is_sampled[place->cpu] = true;
    attr.disabled = 1;
    /* Otherwise it takes turns with others' events on a crowded PMU, and misses the time between. */
    attr.pinned = 1;
    /* The idle task is no target, and without its samples the kernel never throttles an idle CPU's timer. */
    attr.exclude_idle |= sampler->is_clock && sampler->filter >= 0;
    attr.inherit = place->inherit;
    attr.inherit_thread = place->inherit && place->only_threads;
    if (place->pid && !bs_sampler_lists_pid(sampler, place->pid)) {
        pid_t *slot = BS_PUSH(&sampler->only_pids, error);
        if (!slot)
            return -1;
        *slot = place->pid;
    }
    /* A default that some PMUs refuse; a guest's samples have no stack here anyway. */
    attr.exclude_guest = 0;
    if (sampler->comms && place->tid > 0)
        bs_comms_find(sampler->comms, place->tid);
    if (!place->cgroup) {
        if (bs_sample_queue_attach(sampler->queue, &attr, place->tid, place->cpu, 0, name, error) < 0)
            return -1;
        return add_unfiltered(sampler, attr, name, place, error);
    }

    int folder = open(place->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return bs_fail_errno(error, errno, "cannot open the cgroup %s", place->cgroup);
    int result =
        bs_sample_queue_attach(sampler->queue, &attr, folder, place->cpu, PERF_FLAG_PID_CGROUP, name, error);
    bs_close(&folder);
    if (result < 0 && error->kind == BS_UNSUPPORTED && attr.type == PERF_TYPE_SOFTWARE)
        return bs_fail(error, BS_NOT_FOUND, "cannot sample %s: it is gone, or has no perf_event controller",
                       place->cgroup);
    return result;
}

int bs_sampler_enable(struct bs_sampler *sampler, bool enabled, struct bs_error *error)
{
    struct bs_sample_extension *extension = &sampler->extension;
    if (enabled && sampler->filter_object &&
        bs_sample_extension_use(extension, sampler->filter_object, error) < 0)
        return -1;
    if (enabled)
        add_python_frames(sampler);
    int filter = extension->filter && extension->object ? bs_sample_filter_program(extension->filter)
                                                        : sampler->filter;
    if (enabled && filter >= 0 && bs_sample_queue_filter(sampler->queue, filter, error) < 0)
        return -1;
    return bs_sample_queue_enable(sampler->queue, enabled, error);
}

struct bs_sample_queue *bs_sampler_queue(const struct bs_sampler *sampler)
{
    return sampler->queue;
}

void bs_sampler_await_exec(struct bs_sampler *sampler, pid_t tid)
{
    sampler->awaited_tid = tid;
}
