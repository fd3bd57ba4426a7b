/* The slow spans that a recording lists one by one. As its room runs out, only ever slower ones get in. */
#ifndef BS_KEPT_SPANS_H
#define BS_KEPT_SPANS_H

#include <stdint.h>

#include "core/base/array.h"
#include "span_records.h"

struct bs_kept_span {
    uint32_t number;
    uint32_t pid, tid;
    char comm[16];
    uint64_t began, parts[SPAN_PARTS];
    uint64_t own; /* its time without the slow spans inside it */
    char *label;  /* NULL if it is unknown */
    size_t label_bytes;
};

/* A zeroed value with `room` and `has_texts` set is empty. */
struct bs_kept_spans {
    BS_ARRAY(struct bs_kept_span) list; /* by number */
    size_t room, bytes;
    bool has_texts;  /* otherwise a label is the eight bytes of a number */
    uint32_t latest; /* the greatest number so far */

    uint64_t shortest;              /* the length that a span needs to get in */
    size_t stage_bytes;             /* `bytes` when that was last set */
    double stage_time, stage_count; /* of the spans since then */
};

void bs_kept_spans_free(struct bs_kept_spans *spans);

/* Returns the span's number, or 0 if it is not kept. */
uint32_t bs_kept_spans_add(struct bs_kept_spans *spans, const struct span_record *record);

/* Drops the spans up to this number. */
void bs_kept_spans_forget(struct bs_kept_spans *spans, uint64_t number);

/* Fills a zeroed `copy` with the spans after this number. */
int bs_kept_spans_copy(struct bs_kept_spans *copy, const struct bs_kept_spans *spans, uint64_t after,
                       struct bs_error *error);

#endif
