/*
 * Pairs the beginning of a call with its end, and works out what it cost.
 *
 * A function's open calls are told apart by their stack pointers, and not by a stack of our own. So
 * recursion, coroutines, and exceptions that skip any number of ends need no more than a plain call does.
 */
#ifndef BS_BPF_POINT_CALLS_H
#define BS_BPF_POINT_CALLS_H

#include "point_held_calls.h"
#include "point_host.h"
#include "point_stream.h"
#include "point_sums.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(struct point_call_key));
    __uint(value_size, sizeof(struct point_call));
} point_calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct point_site));
} point_sites SEC(".maps");

static __noinline void finish_call(const struct point_thread *thread, const struct point_call *call,
                                   enum point_outcome outcome)
{
    if (settings.spans.are_recorded && !call->is_trial) {
        if (outcome == ENDED)
            end_span(call, (struct span_totals *)&thread->span_end);
        else
            abandon_span(call, outcome == ENDED_ELSEWHERE);
        return;
    }
    if (is_filtered_out(call))
        return;
    if (!is_known(call, settings.where) && !call->is_trial)
        atomic_add(&state.losses.undecided, 1);
    else if (!settings.stream.ring_bytes)
        add_call(thread, call, outcome);
    else if (!call->is_trial)
        send_call(call, outcome);
}

static __always_inline void key_of_call(struct point_call_key *key, const struct hit *hit,
                                        const struct point_site *site, struct task_struct *task)
{
    __u64 position = hit->stack_pointer + site->stack_offset;
    if (site->pairing == BY_STACK) {
        *key = (struct point_call_key){task->tgid, position, site->point};
    } else if (site->pairing == BY_GOROUTINE) {
        /* Go moves stacks. A goroutine begins with the bounds of its own, and its address is its name. */
        __u64 top = 0;
        bpf_probe_read_user(&top, sizeof(top), (void *)hit->goroutine + sizeof(top));
        *key =
            (struct point_call_key){hit->goroutine, (top - position) ^ (__u64)task->tgid << 32, site->point};
    } else {
        *key = (struct point_call_key){bpf_get_current_task(), position_of_span(site), site->point};
    }
}

static __always_inline struct point_call *find_call(const struct point_call_key *key)
{
    struct point_call *held = held_call(key);
    return held ? held : bpf_map_lookup_elem(&point_calls, key);
}

/* Frees the thread's scratch space of the call that it holds. */
static __always_inline void store_held_call(struct point_thread *thread)
{
    if (!holds_call())
        return;
    let_go_of_call();
    if (bpf_map_update_elem(&point_calls, &thread->held_key, &thread->call, BPF_NOEXIST))
        abandon_span(&thread->call, false);
    else
        thread->open_calls++;
}

static __always_inline void forget_call(struct point_thread *thread, const struct point_call_key *key,
                                        const struct point_call *call)
{
    if (held_call(key)) {
        let_go_of_call();
        return;
    }
    if (call->task == bpf_get_current_task())
        thread->open_calls--;
    drop_stack(call);
    bpf_map_delete_elem(&point_calls, key);
}

/* The meters are read last, so that little of this work lies inside the call. */
static __noinline void begin_call(struct point_thread *thread, const struct point_site *site,
                                  const struct point_call_key *key, const struct hit *hit)
{
    struct point_call *call = site->pairing == BY_NOTHING ? NULL : find_call(key);
    if (call && site->repeats)
        return;
    if (call) {
        finish_call(thread, call, UNFINISHED);
        forget_call(thread, key, call);
    }
    store_held_call(thread);
    const struct point_overhead *overhead = &state.overheads[site->class % POINT_MAX_CLASSES];
    FOR_EACH_METER(meter)
    thread->call.spent[meter] = thread->spent[meter] += overhead->whole[meter];

    call = &thread->call;
    call->task = bpf_get_current_task();
    call->memory = current_memory();
    call->point = site->point;
    call->cpu = bpf_get_smp_processor_id();
    call->class = site->class;
    call->is_trial = site->is_trial;
    if (!evaluate_at_beginning(thread, site))
        return;
    bool is_trace = settings.stream.ring_bytes;
    if (is_trace && !note_origin(call, hit, site))
        return;
    if (site->pairing == BY_NOTHING || (is_trace && site->is_eager && !has_unread_memory(call))) {
        finish_call(thread, call, INSTANT);
        return;
    }
    if (settings.spans.are_recorded && !call->is_trial)
        count_begun_span();
    if (hold_call(thread, site, key)) {
        begin_span(call);
        return;
    }
    keep_stack(call);
    bpf_map_update_elem(&point_calls, key, call, BPF_NOEXIST);
    call = bpf_map_lookup_elem(&point_calls, key);
    if (!call) {
        finish_call(thread, &thread->call, UNFINISHED);
        drop_stack(&thread->call);
        return;
    }
    thread->open_calls++;
    if (settings.spans.are_recorded && !call->is_trial)
        begin_span(call);
    else
        read_meters(thread, call->started);
}

static __noinline void end_call(struct point_thread *thread, const struct point_site *site,
                                const struct point_call_key *key, struct point_call *call,
                                const struct hit *hit)
{
    read_meters(thread, thread->readings);
    const struct point_overhead *overhead = &state.overheads[call->class % POINT_MAX_CLASSES];
    enum point_outcome outcome = call->task == bpf_get_current_task() ? ENDED : ENDED_ELSEWHERE;
    FOR_EACH_METER(meter)
    {
        __u64 nested = outcome == ENDED ? thread->spent[meter] - call->spent[meter] : 0;
        thread->overheads[meter] = overhead->inside[meter] + nested;
        thread->costs[meter] = thread->readings[meter] - call->started[meter] - thread->overheads[meter];
    }
    if (call->is_trial) {
        FOR_EACH_METER(meter)
        {
            state.trial.began[meter] = call->started[meter];
            state.trial.inside[meter] = thread->readings[meter] - call->started[meter];
        }
        state.trial.count++;
    }
    evaluate_at_end(thread, call, site);
    if (settings.stream.has_stacks && !is_filtered_out(call))
        renew_stack(call, hit, site);
    finish_call(thread, call, outcome);
    forget_call(thread, key, call);
}

/* An end counts if its beginning did. That also gives it the same cost as the end of a trial. */
static __always_inline bool is_wanted_hit(const struct point_site *site, struct task_struct *task,
                                          const struct hit *hit)
{
    if (site->is_end)
        return state.is_active | site->is_trial;
    if (site->is_trial)
        return state.is_calibrating && task->tgid == state.host;
    return state.is_active && !is_work_of_host(task, site, hit) && is_target_thread(task) &&
           is_in_target_place(task);
}

static __always_inline void handle_hit(const struct hit *hit)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct point_site *site = bpf_map_lookup_elem(&point_sites, &hit->site);
    if (!site || !is_wanted_hit(site, task, hit))
        return;
    struct point_call_key key;
    key_of_call(&key, hit, site, task);
    struct point_call *ending = NULL;
    if (site->is_end) {
        ending = find_call(&key);
        if (!ending)
            return;
    }
    struct point_thread *thread = claim_thread(task);
    if (!thread) {
        /* An end that is skipped leaves an unfinished call, which is counted as one. */
        if (!ending)
            atomic_add(&state.losses.skipped, 1);
        return;
    }
    thread->context = hit->context;
    if (!ending) {
        begin_call(thread, site, &key, hit);
        ending = site->is_whole ? find_call(&key) : NULL;
    }
    if (ending)
        end_call(thread, site, &key, ending, hit);
    release_thread(thread);
}

static long finish_if_own(void *map, const struct point_call_key *key, const struct point_call *call,
                          struct point_thread **exiting)
{
    struct point_thread *thread = *exiting;
    if (call->task == bpf_get_current_task()) {
        finish_call(thread, call, UNFINISHED);
        forget_call(thread, key, call);
    }
    return thread->open_calls == 0;
}

/* The calls that a thread leaves open when it exits will never end. */
static __always_inline int finish_calls_of(struct task_struct *task)
{
    struct point_thread *thread = bpf_task_storage_get(&point_threads, task, NULL, 0);
    if (!thread || !state.is_active || thread->is_busy)
        return 0;
    thread->is_busy = true;
    if (holds_call()) {
        let_go_of_call();
        abandon_span(&thread->call, false);
    }
    if (thread->open_calls)
        bpf_for_each_map_elem(&point_calls, finish_if_own, &thread, 0);
    release_thread(thread);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(bpfscript_point_exit, struct task_struct *task)
{
    return finish_calls_of(task);
}

/* The kernel skips each program by itself, so a twin runs while another thread is preempted in the first. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(bpfscript_point_exit_twin, struct task_struct *task)
{
    return finish_calls_of(task);
}

static long send_unfinished(void *map, const struct point_call_key *key, const struct point_call *call,
                            void *unused)
{
    if (!is_known(call, settings.where))
        atomic_add(&sending.cut_short, 1);
    else if (!call->is_trial)
        send_call(call, UNDER_WAY);
    drop_stack(call);
    bpf_map_delete_elem(&point_calls, key);
    return 0;
}

/* The host runs it when a trace has stopped, for the calls that are still under way. */
SEC("raw_tp")
int bpfscript_point_flush(void *context)
{
    bpf_for_each_map_elem(&point_calls, send_unfinished, NULL, 0);
    return 0;
}

#endif
