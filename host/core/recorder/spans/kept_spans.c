#include "core/recorder/spans/kept_spans.h"

#include <stdlib.h>
#include <string.h>

#include "core/recorder/offcpu/wall_profile.h"

/* The list has twice the capacity that it needs, at worst. */
static size_t bytes_of(const struct bs_kept_span *span)
{
    return 2 * sizeof(*span) + span->label_bytes;
}

void bs_kept_spans_free(struct bs_kept_spans *spans)
{
    for (size_t i = 0; i < spans->list.count; i++)
        free(spans->list.items[i].label);
    free(spans->list.items);
}

/* `span.label` is copied. */
static bool append(struct bs_kept_spans *spans, struct bs_kept_span span, struct bs_error *error)
{
    char *label = span.label ? malloc(span.label_bytes + 1) : NULL;
    struct bs_kept_span *slot = label || !span.label ? BS_PUSH(&spans->list, error) : NULL;
    if (!slot) {
        free(label);
        return false;
    }
    *slot = span;
    slot->label = label ? memcpy(label, span.label, span.label_bytes) : NULL;
    spans->bytes += bytes_of(slot);
    return true;
}

static void begin_stage(struct bs_kept_spans *spans, uint64_t shortest)
{
    spans->shortest = shortest;
    spans->stage_bytes = spans->bytes;
    spans->stage_time = spans->stage_count = 0;
}

uint32_t bs_kept_spans_add(struct bs_kept_spans *spans, const struct span_record *record)
{
    struct bs_error ignored;
    struct bs_kept_span span = {.number = spans->latest + 1,
                                .pid = record->thread.pid,
                                .tid = record->thread.tid,
                                .began = record->tag};
    memcpy(span.comm, record->thread.comm, sizeof(span.comm));
    for (size_t part = 0; part < SPAN_PARTS; part++) {
        span.parts[part] = record->parts[part];
        span.own += record->own[part];
    }
    if (record->has_label) {
        span.label = (char *)record->label;
        span.label_bytes =
            spans->has_texts ? strnlen(record->label, sizeof(record->label)) : sizeof(uint64_t);
    }
    uint64_t length = record->time - record->tag;
    if (length < spans->shortest || spans->bytes + bytes_of(&span) > spans->room ||
        span.number >= BS_STUCK_SPANS || !append(spans, span, &ignored))
        return 0;

    /* A stage takes half of the room that is left, and the next admits only what is twice its mean. */
    spans->stage_time += (double)length;
    spans->stage_count++;
    if (spans->bytes - spans->stage_bytes >= (spans->room - spans->stage_bytes) / 2)
        begin_stage(spans, (uint64_t)(2 * spans->stage_time / spans->stage_count));
    return ++spans->latest;
}

void bs_kept_spans_forget(struct bs_kept_spans *spans, uint64_t number)
{
    size_t count = 0;
    for (; count < spans->list.count && spans->list.items[count].number <= number; count++) {
        spans->bytes -= bytes_of(&spans->list.items[count]);
        free(spans->list.items[count].label);
    }
    if (!count)
        return;
    spans->list.count -= count;
    memmove(spans->list.items, spans->list.items + count, spans->list.count * sizeof(*spans->list.items));
    begin_stage(spans, spans->bytes < spans->room / 2 ? 0 : spans->shortest);
}

int bs_kept_spans_copy(struct bs_kept_spans *copy, const struct bs_kept_spans *spans, uint64_t after,
                       struct bs_error *error)
{
    for (size_t i = 0; i < spans->list.count; i++)
        if (spans->list.items[i].number > after && !append(copy, spans->list.items[i], error))
            return bs_fail_memory(error);
    return 0;
}
