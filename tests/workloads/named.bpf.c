/* For specs that write another name of the same length into the object file. */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

SEC("socket")
int a_name_of_24_characters_(struct __sk_buff *packet)
{
    return 0;
}
