/*
 * Reads a pprof file into a sample table. Samples may come before the locations that they name, so it goes
 * through the file twice: first for all but the samples, and then for those. Errors are worded to follow the
 * file's name.
 */
#ifndef BS_PPROF_DECODER_H
#define BS_PPROF_DECODER_H

#include "core/formats/pprof_sample.h"
#include "core/system/files.h"
#include "recording.pb-c.h"

/* A zeroed value is ready for bs_pprof_decode_header. */
struct bs_pprof_decoder {
    struct bs_pprof_dictionary dictionary; /* its table is the result */
    const Bpfscript__Profile *header;      /* has the sample types, the window and the comments */
    /* The last gzip member is cut short or damaged, and is left out. The file's comments say if that is fine.
     */
    bool is_torn;
    struct bs_error tear;
    BS_ARRAY(struct bs_table_wait) waits;

    bs_bytes header_fields, dictionary_fields;
    bs_bytes record_fields;
    size_t records_given; /* in bytes of those */
    struct bs_arena arena, record_arena;
};

/* Returns 1, or 0 if the input is no pprof file. */
int bs_pprof_decode_header(struct bs_pprof_decoder *decoder, struct bs_input *input, struct bs_error *error);

/* Call it once, after the header. It finishes the table. */
int bs_pprof_decode_samples(struct bs_pprof_decoder *decoder, struct bs_input *input,
                            struct bs_pprof_columns columns, struct bs_error *error);

/* After the samples, this gives each record in turn, and then NULL. One lasts until the next call. */
int bs_pprof_next_record(struct bs_pprof_decoder *decoder, const Bpfscript__Record **record,
                         struct bs_error *error);

void bs_pprof_decoder_free(struct bs_pprof_decoder *decoder);

#endif
