/*
 * Reads a hash map of cells, whose values begin with counters, and gives what each has gained. Once the map
 * is half full, it deletes the cells that have gained nothing, so that keys can come and go for ever.
 */
#ifndef BS_CELL_READER_H
#define BS_CELL_READER_H

#include "core/points/point_programs.h"

struct bs_cell_reader;

/* For the cells or the buckets. A bucket's one counter is given as its `runs`. */
struct bs_cell_reader *bs_cell_reader_open(const struct bs_point_programs *programs,
                                           enum bs_point_map_name name, struct bs_error *error);
void bs_cell_reader_close(struct bs_cell_reader *reader); /* takes NULL */

/*
 * Gives the next cell that has changed, with its gains in place of its counters, and returns 1. Returns 0
 * after the last one, and then begins again. What the map has no room for is zero.
 */
int bs_cell_reader_next(struct bs_cell_reader *reader, struct point_cell_key *key, struct point_cell *cell,
                        struct bs_error *error);

#endif
