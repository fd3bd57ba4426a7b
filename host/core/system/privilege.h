/* Which capabilities the process has. */
#ifndef BS_PRIVILEGE_H
#define BS_PRIVILEGE_H

#include <stdbool.h>

/*
 * Whether the process holds a CAP_* where BPF and perf look for it, in the first user namespace.
 * This explains a refusal; it never decides whether to try.
 */
bool bs_has_capability(int capability);

/* There, not even root holds one. */
bool bs_in_user_namespace(void);

#endif
