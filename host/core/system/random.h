/* Random numbers. */
#ifndef BS_RANDOM_H
#define BS_RANDOM_H

#include <stdint.h>

/* For names and marks that must not meet another process's. Not for secrets. */
uint64_t bs_random(void);

#endif
