/* A recording, packed or unpacked, which is read and then written again; and a line of folded stacks. */
#include "core/formats/folded_stack.h"
#include "core/formats/pprof_decoder.h"
#include "core/formats/pprof_encoder.h"
#include "fuzz.h"

static void write_again(struct bs_pprof_decoder *decoder, struct bs_error *error)
{
    struct bs_sample_table *table = decoder->dictionary.table;
    struct bs_pprof_encoder *encoder = bs_pprof_encoder_open(error);
    uint32_t next = 1;
    bs_pprof_encode_samples(encoder, table, &next, error);
    bs_pprof_encode_waits(encoder, table, decoder->waits.items, decoder->waits.count, error);
    bs_pprof_end_member(encoder, error);
    bs_pprof_encoder_free(encoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    struct bs_error error;
    struct bs_input *file = bs_input_open_bytes((const char *)input, size, &error);
    struct bs_pprof_decoder decoder = {0};
    struct bs_pprof_columns columns = {.total = 2, .count = 1, .scale = 1};
    if (bs_pprof_decode_header(&decoder, file, &error) > 0 &&
        bs_pprof_decode_samples(&decoder, file, columns, &error) == 0)
        write_again(&decoder, &error);
    bs_pprof_decoder_free(&decoder);
    bs_input_free(file);

    struct bs_sample_table *table = bs_sample_table_open(&error);
    bs_folded_add(table, (const char *)input, size, 1, &error);
    bs_sample_table_release(table);
    return 0;
}
