/* The perf records that tell of mappings, execs, forks and exits. */
#ifndef BS_MAPPING_RECORDS_H
#define BS_MAPPING_RECORDS_H

#include "core/perf/rings.h"
#include "core/symbols/address_spaces.h"

/* Rings that are readable after each such record, of any process on the machine. */
struct bs_rings *bs_mapping_records_open(struct bs_error *error);

int bs_mapping_records_apply(struct bs_address_spaces *spaces, const struct bs_record *record,
                             struct bs_error *error);

#endif
