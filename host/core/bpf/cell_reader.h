/*
 * Reads a hash map of cells, whose values begin with counters, and gives what each has gained. Once the map
 * is half full, it deletes the cells that have gained nothing, so that keys can come and go for ever.
 */
#ifndef BS_CELL_READER_H
#define BS_CELL_READER_H

#include <stdbool.h>
#include <stdint.h>

#include "core/base/error.h"

struct bs_cell_map {
    int fd;
    uint32_t key_bytes, value_bytes, capacity;
    uint32_t counter_bytes;                /* at the start of a value */
    bool (*is_permanent)(const void *key); /* such a cell is never deleted; may be NULL */
};

struct bs_cell_reader;

struct bs_cell_reader *bs_cell_reader_open(struct bs_cell_map map, struct bs_error *error);
void bs_cell_reader_close(struct bs_cell_reader *reader); /* takes NULL */

/*
 * Gives the next cell that has changed, with its gains in place of its counters, and returns 1. Returns 0
 * after the last one, and then begins again.
 */
int bs_cell_reader_next(struct bs_cell_reader *reader, void *key, void *cell, struct bs_error *error);

#endif
