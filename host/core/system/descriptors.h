#ifndef BS_DESCRIPTORS_H
#define BS_DESCRIPTORS_H

/* Closes `*fd` unless it is negative, and marks it closed. Leaves errno alone. */
void bs_close(int *fd);

/* Raises the soft limit on descriptors to the hard one; a session opens one for each event and CPU. */
void bs_raise_descriptor_limit(void);

#endif
