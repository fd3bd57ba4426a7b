/* The lines and inlined calls of one compilation unit, taken from libdw once and kept in a compact form. */
#ifndef BS_DWARF_UNIT_H
#define BS_DWARF_UNIT_H

#include "core/base/array.h"
#include "core/base/hash_table.h"
#include "core/symbols/address_index.h"
#include "core/symbols/dwarf_image.h"
#include "core/symbols/source.h"

/* A zeroed value is empty. */
struct bs_dwarf_unit {
    BS_ARRAY(struct bs_line_row) rows;        /* by address */
    BS_ARRAY(struct bs_inlined_call) calls;   /* a call's number is its index plus 1 */
    BS_ARRAY(struct bs_inlined_range) ranges; /* by address */
    struct bs_address_index row_index, range_index;
};

struct bs_unit_input {
    struct bs_dwarf_image *image;
    struct bs_hash_table *texts; /* keeps the names of functions and files */
    size_t room;                 /* for the unit and `texts` together */
    Dwarf_Die *unit;             /* has the lines; its entries must be loaded */
    Dwarf_Die *split;            /* has the functions, if `unit` is a skeleton; or NULL */
};

/* False, with an empty unit, if it finds no room. */
bool bs_dwarf_unit_read(struct bs_dwarf_unit *unit, const struct bs_unit_input *input);
void bs_dwarf_unit_free(struct bs_dwarf_unit *unit);

size_t bs_dwarf_unit_bytes(const struct bs_dwarf_unit *unit);
void bs_dwarf_unit_source(const struct bs_dwarf_unit *unit, uint64_t address, struct bs_source *source);

/* An attribute's string, loaded; or NULL. It lasts as long as the image's pieces. */
const char *bs_dwarf_string(struct bs_dwarf_image *image, Dwarf_Die *entry, unsigned name);

/* An attribute's number, or 0. */
uint64_t bs_dwarf_number(Dwarf_Die *entry, unsigned name);

#endif
