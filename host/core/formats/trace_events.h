/* Writes a timeline as events of the JSON Trace Event Format, which Perfetto and Chrome's tools open. */
#ifndef BS_TRACE_EVENTS_H
#define BS_TRACE_EVENTS_H

#include "core/system/files.h"
#include "core/timeline/sample_index.h"

/* Set the first three, and zero the rest. */
struct bs_trace_writer {
    const struct bs_sample_index *index;
    uint64_t from, until; /* what lies outside is left out; the trace's clock is 0 at `from` */

    uint32_t threads_done;
    size_t stretches_done;
    uint64_t flows;
};

/* Appends the next batch of events, each with a comma before it. It appends nothing at the end. */
int bs_trace_events_write(struct bs_trace_writer *writer, bs_bytes *bytes, struct bs_error *error);

#endif
