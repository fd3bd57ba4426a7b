#include "core/perf/sample.h"

#include <sys/param.h>

#if defined(__aarch64__)
#define LINK_REGISTER (1ULL << 30)
#else
#define LINK_REGISTER 0
#endif

/*
 * A timer of exactly 1 ms would meet work that recurs every 1, 2 or 10 ms at the same point each time, and
 * see all of it or none. Stretched by a number that is far from any simple fraction, it drifts through every
 * phase.
 */
#define DETUNING 1.0161803398875

/*
 * For a thread that has given up its memory, kernels write a zero too many after the empty copy of its stack.
 * That pushes the last field out of the record, so the last is one that we do not read.
 */
#define SPARE_FIELD PERF_SAMPLE_AUX

enum {
    USUAL_STACK_BYTES = 8192,
    /* A record is under 64 KB, and the kernel cuts the copy to fit. This leaves room for the call chain. */
    MOST_STACK_BYTES = 56 << 10,
};

uint32_t bs_sample_stack_bytes(struct stack_copying copying)
{
    return copying.is_chosen ? MIN(roundup(copying.limit, sizeof(uint64_t)), MOST_STACK_BYTES)
                             : USUAL_STACK_BYTES;
}

bool bs_event_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* Asked for the period of a tracepoint or a software event, the kernel ignores a fixed one and samples each.
 */
static bool has_period(const struct bs_sample_form *form)
{
    return form->period <= 1;
}

static uint64_t clock_period(const struct bs_sample_form *form)
{
    return (uint64_t)(1e9 * DETUNING / form->frequency);
}

/*
 * The second clock must drift past the first. Just behind it, it would fire within the long interrupt of each
 * sample that the filter keeps, and after the short one of each that the kernel drops, when the program may
 * have ended. No small multiples of the two periods are equal.
 */
static uint64_t unfiltered_period(const struct bs_sample_form *form)
{
    return (uint64_t)((double)clock_period(form) * 1.0381966);
}

/* Samples have no id of their event, so its period tells it. */
void bs_sample_ask_unfiltered(struct perf_event_attr *attr, const struct bs_sample_form *form)
{
    attr->sample_period = unfiltered_period(form);
    attr->exclude_user = 1;
    attr->comm = attr->task = 0;
}

void bs_sample_ask(struct perf_event_attr *attr, const struct bs_sample_form *form)
{
    attr->freq = !form->period && !bs_event_is_clock(attr);
    if (form->period)
        attr->sample_period = form->period;
    else
        attr->sample_period = attr->freq ? form->frequency : clock_period(form);
    attr->sample_type = PERF_SAMPLE_CALLCHAIN | (has_period(form) ? PERF_SAMPLE_PERIOD : 0);
    if (LINK_REGISTER) {
        attr->sample_type |= PERF_SAMPLE_REGS_INTR;
        attr->sample_regs_intr = LINK_REGISTER;
    }
    if (form->threads) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | SPARE_FIELD;
        attr->sample_regs_user = BS_PERF_REGISTERS;
        attr->sample_stack_user = form->stack_bytes;
    } else {
        attr->exclude_user = attr->exclude_callchain_user = 1;
    }
    if (form->labels) {
        attr->sample_type |= PERF_SAMPLE_CGROUP;
        attr->comm = attr->task = 1;
    }
}

/* Each part of a call chain follows a mark that says whose it is. */
static const uint64_t *read_chain(const uint64_t *word, struct bs_sample *sample)
{
    const uint64_t *end = word + 1 + *word;
    for (word++; word < end;) {
        uint64_t mark = *word++;
        const uint64_t *first = word;
        while (word < end && *word < PERF_CONTEXT_MAX)
            word++;
        if (mark == PERF_CONTEXT_KERNEL) {
            sample->kernel.addresses = first;
            sample->kernel.count = word - first;
        } else if (mark == PERF_CONTEXT_USER) {
            sample->user.chain = first;
            sample->user.chain_length = word - first;
        }
    }
    return end;
}

static const uint64_t *read_user(const uint64_t *word, struct bs_sample *sample)
{
    uint64_t abi = *word++;
    sample->has_user = abi != PERF_SAMPLE_REGS_ABI_NONE;
    if (sample->has_user) {
        bs_registers_from_perf(&sample->user.registers, abi, word);
        word += __builtin_popcountll(BS_PERF_REGISTERS);
    }
    uint64_t room = *word++;
    if (room) {
        sample->user.bytes = word;
        word += room / sizeof(*word);
        sample->user.size = *word++;
    } else if (sample->has_user && *word == 0) {
        word++; /* see SPARE_FIELD */
    }
    return word;
}

void bs_sample_read(const struct bs_record *record, const struct bs_sample_form *form,
                    struct bs_sample *sample)
{
    const uint64_t *word = record->body;
    *sample = (struct bs_sample){
        .period = has_period(form) ? *word++ : form->period,
        .kernel = {.time = record->time, .interrupted = true},
        .user = {.pid = record->pid, .time = record->time},
    };
    sample->is_unfiltered = form->has_unfiltered && sample->period == unfiltered_period(form);
    word = read_chain(word, sample);
    if (form->threads)
        word = read_user(word, sample);
    if (LINK_REGISTER && *word++ != PERF_SAMPLE_REGS_ABI_NONE)
        sample->kernel.link_register = *word++;
    if (form->labels)
        sample->cgroup = *word;
}
