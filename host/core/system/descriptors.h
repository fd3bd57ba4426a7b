/* Closes file descriptors, and raises the limit on them. */
#ifndef BS_DESCRIPTORS_H
#define BS_DESCRIPTORS_H

#include <stdbool.h>

/* Closes `*fd` unless it is negative, and marks it closed. Leaves errno alone. */
void bs_close(int *fd);

/* Raises the soft limit on descriptors to the hard one; a session opens one for each event and CPU. */
void bs_raise_descriptor_limit(void);

/*
 * Given the result of an open, raises that limit if it is reached or near, and says whether to open again.
 * Otherwise the limit is left alone, since commands that start later inherit it. Leaves errno alone.
 */
bool bs_make_room_for_descriptors(int fd);

#endif
