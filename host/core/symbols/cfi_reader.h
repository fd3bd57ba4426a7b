/* Reads the numbers of call frame information from bytes that are not trusted. */
#ifndef BS_CFI_READER_H
#define BS_CFI_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A read past the end gives 0 and sets `failed`, so that one check can follow many reads. */
struct bs_cfi_reader {
    const uint8_t *at, *end;
    bool failed;
};

static inline uint64_t bs_cfi_fail(struct bs_cfi_reader *reader)
{
    reader->at = reader->end;
    reader->failed = true;
    return 0;
}

static inline uint64_t bs_cfi_extend_sign(uint64_t number, unsigned bits)
{
    return bits < 64 && (number >> (bits - 1) & 1) ? number | UINT64_MAX << bits : number;
}

/* Of 1 to 8 bytes, little-endian. */
static inline uint64_t bs_cfi_fixed(struct bs_cfi_reader *reader, size_t size)
{
    uint64_t number = 0;
    if (size > (size_t)(reader->end - reader->at))
        return bs_cfi_fail(reader);
    memcpy(&number, reader->at, size);
    reader->at += size;
    return number;
}

static inline uint64_t bs_cfi_leb128(struct bs_cfi_reader *reader, bool is_signed)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        uint8_t byte = *reader->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed ? bs_cfi_extend_sign(number, shift + 7) : number;
    }
    return bs_cfi_fail(reader);
}

static inline uint64_t bs_cfi_unsigned(struct bs_cfi_reader *reader)
{
    return bs_cfi_leb128(reader, false);
}

/* In two's complement, so that sums and products wrap. */
static inline uint64_t bs_cfi_signed(struct bs_cfi_reader *reader)
{
    return bs_cfi_leb128(reader, true);
}

/* Passes over a length and that many bytes, and gives a reader of those. */
static inline struct bs_cfi_reader bs_cfi_block(struct bs_cfi_reader *reader)
{
    uint64_t size = bs_cfi_unsigned(reader);
    if (size > (uint64_t)(reader->end - reader->at))
        size = bs_cfi_fail(reader);
    reader->at += size;
    return (struct bs_cfi_reader){reader->at - size, reader->at, reader->failed};
}

#endif
