/* Integers of variable length, as protobuf has them: seven bits in each byte, the lowest first. */
#ifndef BS_VARINT_H
#define BS_VARINT_H

#include <stdbool.h>
#include <stdint.h>

/* Bytes that are yet to be read. */
struct bs_wire {
    const uint8_t *at, *end;
};

/* Returns false if the bytes are malformed or end too soon. */
static inline bool bs_wire_read_varint(struct bs_wire *wire, uint64_t *value)
{
    /* Ids of up to three bytes come in no order, so a branch on their length would be mispredicted. */
    const uint8_t *at = wire->at;
    if (wire->end - at >= 3 && (at[0] & at[1] & at[2]) < 0x80) {
        unsigned has_second = at[0] >> 7, has_third = (at[0] & at[1]) >> 7;
        *value = (at[0] & 0x7f) | ((at[1] & 0x7f) << 7 & -has_second) | (at[2] << 14 & -has_third);
        wire->at += 1 + has_second + has_third;
        return true;
    }
    *value = 0;
    for (unsigned shift = 0; wire->at < wire->end && shift < 64; shift += 7) {
        uint8_t byte = *wire->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Returns the place after it. */
static inline uint8_t *bs_wire_put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = value | 0x80;
    *at++ = value;
    return at;
}

#endif
