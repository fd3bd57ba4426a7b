/*
 * Writes a recording a piece at a time, in memory that does not grow with its samples. The fields of a
 * protobuf message may come in any order, and a later number replaces an earlier one.
 */
#ifndef BS_PPROF_ENCODER_H
#define BS_PPROF_ENCODER_H

#include "core/profile/sample_table.h"
#include "core/system/files.h"
#include "recording.pb-c.h"

struct bs_pprof_encoder;

struct bs_pprof_encoder *bs_pprof_encoder_open(struct bs_error *error);
void bs_pprof_encoder_free(struct bs_pprof_encoder *encoder);

/* The gzipped bytes so far. The caller empties it whenever it likes. */
bs_bytes *bs_pprof_encoded(struct bs_pprof_encoder *encoder);

/* Writes some of the samples from `*next` on, and moves that past them. Go on until it is past the last. */
int bs_pprof_encode_samples(struct bs_pprof_encoder *encoder, struct bs_sample_table *table, uint32_t *next,
                            struct bs_error *error);

int bs_pprof_encode_waits(struct bs_pprof_encoder *encoder, struct bs_sample_table *table,
                          const struct bs_table_wait *waits, size_t count, struct bs_error *error);

int bs_pprof_encode_record(struct bs_pprof_encoder *encoder, const Bpfscript__Record *record,
                           struct bs_error *error);

int bs_pprof_encode_comment(struct bs_pprof_encoder *encoder, const char *text, size_t size,
                            struct bs_error *error);

/* In nanoseconds; one that is negative is left out. Other readers refuse a file that has two starts. */
int bs_pprof_encode_window(struct bs_pprof_encoder *encoder, double start, double length,
                           struct bs_error *error);

/* Once in a file: the name and unit of the samples' totals. */
int bs_pprof_encode_type(struct bs_pprof_encoder *encoder, const char *name, size_t name_size,
                         const char *unit, size_t unit_size, struct bs_error *error);

/* Ends a gzip member, so that what has been encoded is a whole file. More may follow. */
int bs_pprof_end_member(struct bs_pprof_encoder *encoder, struct bs_error *error);

#endif
