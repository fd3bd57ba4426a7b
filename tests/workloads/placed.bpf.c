/* A program for each kind of place that does not tell what is attached to it. Those on sockets change
 * nothing. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define PROGRAM(section, name, verdict)                                                                      \
    SEC(section) int name(void *context)                                                                     \
    {                                                                                                        \
        return verdict;                                                                                      \
    }

PROGRAM("socket", on_socket, -1)
PROGRAM("sk_reuseport", on_reuseport, SK_PASS)
PROGRAM("perf_event", on_sample, 0)
PROGRAM("sk_msg", on_message, SK_PASS)
PROGRAM("xdp/devmap", on_redirect, XDP_PASS)
PROGRAM("flow_dissector", on_flow, BPF_OK)
PROGRAM("sk_lookup", on_lookup, SK_PASS)

char LICENSE[] SEC("license") = "GPL";
