/*
 * The program that calibration measures. It is a socket filter because repeated test runs of an XDP program
 * take some 30 ms to set up.
 */
#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

SEC("socket")
int bpfscript_empty(struct __sk_buff *packet)
{
    return 0;
}
