/*
 * Single fields of protobuf's wire format. protobuf-c handles only whole messages, which a profile is too
 * large for, and is too slow for the frames of every sample.
 */
#ifndef BS_WIRE_H
#define BS_WIRE_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "core/base/varint.h"

enum bs_wire_type {
    BS_WIRE_VARINT = 0,
    BS_WIRE_64_BITS = 1,
    BS_WIRE_BYTES = 2,
    BS_WIRE_32_BITS = 5,
};

enum {
    BS_LONGEST_VARINT = 10,
    BS_LONGEST_FIELD_HEAD = 2 * BS_LONGEST_VARINT,
};

/* What stands before a field's value. */
#define BS_TAG(number, type) ((number) << 3 | BS_WIRE_##type)

/* The fields of recording.proto that are coded by hand. */
enum bs_pprof_tag {
    BS_TAG_SAMPLE_TYPE = BS_TAG(1, BYTES),
    BS_TAG_SAMPLE = BS_TAG(2, BYTES),
    BS_TAG_MAPPING = BS_TAG(3, BYTES),
    BS_TAG_LOCATION = BS_TAG(4, BYTES),
    BS_TAG_FUNCTION = BS_TAG(5, BYTES),
    BS_TAG_STRING = BS_TAG(6, BYTES),
    BS_TAG_WAIT = BS_TAG(1000, BYTES),
    BS_TAG_RECORD = BS_TAG(1001, BYTES),

    BS_TAG_SAMPLE_LOCATIONS = BS_TAG(1, BYTES),
    BS_TAG_SAMPLE_LOCATION = BS_TAG(1, VARINT),
    BS_TAG_SAMPLE_VALUES = BS_TAG(2, BYTES),
    BS_TAG_SAMPLE_VALUE = BS_TAG(2, VARINT),
    BS_TAG_SAMPLE_LABEL = BS_TAG(3, BYTES),
    BS_TAG_SAMPLE_EXACT_TOTAL = BS_TAG(1000, 64_BITS),
    BS_TAG_SAMPLE_EXACT_COUNT = BS_TAG(1001, 64_BITS),
    BS_TAG_SAMPLE_ESTIMATED = BS_TAG(1002, VARINT),
    BS_TAG_SAMPLE_LONGEST = BS_TAG(1003, 64_BITS),
    BS_TAG_SAMPLE_WAKER = BS_TAG(1004, BYTES),
    BS_TAG_SAMPLE_TIME = BS_TAG(1005, 64_BITS),
    BS_TAG_SAMPLE_UNFINISHED = BS_TAG(1006, VARINT),
    BS_TAG_SAMPLE_CONTINUED = BS_TAG(1007, VARINT),
    BS_TAG_SAMPLE_ROOTED = BS_TAG(1010, VARINT),

    BS_TAG_LOCATION_LINE = BS_TAG(4, BYTES),

    BS_TAG_LABEL_KEY = BS_TAG(1, VARINT),
    BS_TAG_LABEL_TEXT = BS_TAG(2, VARINT),
    BS_TAG_LABEL_NUMBER = BS_TAG(3, VARINT),
};

struct bs_wire_field {
    uint64_t tag;
    uint64_t value; /* of BS_WIRE_BYTES, the length */
    struct bs_wire bytes;
};

/* Each of these returns false if the bytes are malformed or end too soon. */

/* Reads a field, but for its bytes. */
static inline bool bs_wire_read_head(struct bs_wire *wire, struct bs_wire_field *field)
{
    if (!bs_wire_read_varint(wire, &field->tag) || field->tag >> 3 == 0 || field->tag > UINT32_MAX)
        return false;
    enum bs_wire_type type = field->tag & 7;
    if (type == BS_WIRE_VARINT || type == BS_WIRE_BYTES)
        return bs_wire_read_varint(wire, &field->value);
    size_t size = type == BS_WIRE_64_BITS ? sizeof(uint64_t) : sizeof(uint32_t);
    if ((type != BS_WIRE_64_BITS && type != BS_WIRE_32_BITS) || (size_t)(wire->end - wire->at) < size)
        return false;
    field->value = 0;
    memcpy(&field->value, wire->at, size);
    field->value = le64toh(field->value);
    wire->at += size;
    return true;
}

static inline uint64_t bs_wire_length(const struct bs_wire_field *field)
{
    return (field->tag & 7) == BS_WIRE_BYTES ? field->value : 0;
}

static inline bool bs_wire_read_field(struct bs_wire *wire, struct bs_wire_field *field)
{
    if (!bs_wire_read_head(wire, field) || bs_wire_length(field) > (size_t)(wire->end - wire->at))
        return false;
    field->bytes = (struct bs_wire){wire->at, wire->at + bs_wire_length(field)};
    wire->at = field->bytes.end;
    return true;
}

#endif
