/* What a recorder has counted from its first start up to one moment. A result has the difference of two. */
#ifndef BS_CHECKPOINT_H
#define BS_CHECKPOINT_H

#include <stdint.h>

#include "core/unwind/truncation.h"
#include "probe.h"

/* lua/types/recorder.d.lua says what each one counts. */
enum bs_recorder_count {
    BS_COUNT_LENGTH,
    BS_COUNT_FAILURES,
    BS_COUNT_OVERFLOWS,
    BS_COUNT_EVICTED,
    BS_COUNT_MAPPINGS,
    BS_COUNT_PROCESSES,
    BS_COUNT_UNANSWERED,
    BS_COUNT_TRUNCATED, /* the first of one for each cause */

    BS_COUNT_SAMPLES = BS_COUNT_TRUNCATED + BS_TRUNCATIONS,
    BS_COUNT_NAMELESS,
    BS_COUNT_EXITS,
    BS_COUNT_SKIPPED,
    BS_COUNT_LOST_SAMPLES,
    BS_COUNT_THROTTLES,
    BS_COUNT_PAUSED,
    BS_COUNT_TIMED,

    BS_COUNT_RING,
    BS_COUNT_STACKS,
    BS_COUNT_UNREADABLE,
    BS_COUNT_THREADS,
    BS_COUNT_UNTRACKED,
    BS_COUNT_UNREAD,
    BS_COUNT_SWITCHES,
    BS_COUNT_LABELS,
    BS_COUNT_WAITS,

    BS_COUNT_TIMELINE_BYTES,
    BS_COUNT_STRETCHES,
    BS_COUNT_LOST_STRETCHES,

    BS_COUNT_SLOW_SPANS,
    BS_COUNT_NESTED_SPANS,
    BS_COUNT_UNFINISHED_SPANS,
    BS_COUNT_MOVED_SPANS,
    BS_COUNT_KEPT_SPANS,
    BS_COUNT_UNKEPT_SPANS,
    BS_COUNT_UNSENT_SPANS,
    BS_COUNT_SPAN_STACKS,
    BS_COUNT_SPAN_BUCKETS, /* the first of the histogram of their lengths */
    BS_RECORDER_COUNTS = BS_COUNT_SPAN_BUCKETS + PROBE_BUCKETS
};

struct bs_checkpoint {
    uint64_t time; /* by bs_kernel_now */
    uint64_t counts[BS_RECORDER_COUNTS];
};

#endif
