/* Turns the causes in the kernel's records into text. */
#ifndef BS_OFFCPU_CAUSE_RECORDS_H
#define BS_OFFCPU_CAUSE_RECORDS_H

#include "core/recorder/offcpu/stack_records.h"

/* It leaves the blocked one to blocked_causes.h. */
struct bs_causes bs_cause_records_read(struct bs_stack_records_reader *reader,
                                       const struct offcpu_record *record);

#endif
