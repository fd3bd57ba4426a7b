/* The perf records that tell of mappings, execs, forks and exits. */
#ifndef BS_MAPPING_RECORDS_H
#define BS_MAPPING_RECORDS_H

#include "core/perf/rings.h"
#include "core/symbols/address_spaces.h"

struct bs_mapping_records;

/* It gets those of every process on the machine. */
struct bs_mapping_records *bs_mapping_records_open(struct bs_error *error);
void bs_mapping_records_close(struct bs_mapping_records *records); /* takes NULL */

struct bs_rings *bs_mapping_records_rings(const struct bs_mapping_records *records);

/* Readable at once after a record that follows a calm, and every few milliseconds while they keep coming. */
int bs_mapping_records_descriptor(const struct bs_mapping_records *records);

/* Applies those that have come. `*horizon` is the time up to which that is all. */
int bs_mapping_records_drain(struct bs_mapping_records *records, struct bs_address_spaces *spaces,
                             uint64_t *horizon, struct bs_error *error);

#endif
