/* Five programs with about 200 KB of BTF, as an object has that names many of the kernel's types. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define ONE(n)                                                                                               \
    struct record_of_kind_##n {                                                                              \
        long first_of_##n, second_of_##n, third_of_##n, fourth_of_##n, fifth_of_##n;                         \
    } record_##n;
#define FOUR(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3)
#define SIXTEEN(n) FOUR(n##0) FOUR(n##1) FOUR(n##2) FOUR(n##3)
#define DOZENS(n) SIXTEEN(n##0) SIXTEEN(n##1) SIXTEEN(n##2) SIXTEEN(n##3)
#define HUNDREDS(n) DOZENS(n##0) DOZENS(n##1) DOZENS(n##2) DOZENS(n##3)

struct records {
    HUNDREDS(1) HUNDREDS(2) HUNDREDS(3) HUNDREDS(4)
};

#define PROGRAM(name)                                                                                        \
    SEC("xdp") int name(struct xdp_md *context)                                                              \
    {                                                                                                        \
        return XDP_PASS;                                                                                     \
    }

PROGRAM(bulky_first_stage)
PROGRAM(bulky_second_stage)
PROGRAM(bulky_third_stage)
PROGRAM(bulky_fourth_stage)
PROGRAM(bulky_fifth_stage)

struct records records;

char LICENSE[] SEC("license") = "GPL";
