#include "core/recorder/offcpu/cause_records.h"

#include "core/recorder/offcpu/runnable_cause.h"

struct bs_causes bs_cause_records_read(struct bs_stack_records_reader *reader,
                                       const struct offcpu_record *record)
{
    struct bs_causes causes = {0};
    if (record->runnable.kind != CAUSE_NONE)
        causes.runnable =
            bs_runnable_cause(reader->threads->profile->table, &reader->symbolizers, &record->runnable);
    return causes;
}
