/* Five programs with about 200 KB of BTF, as an object has that names many of the kernel's types. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define ONE(n)                                                                                               \
    struct record_of_kind_##n {                                                                              \
        long first_of_##n, second_of_##n, third_of_##n, fourth_of_##n, fifth_of_##n;                         \
    } record_##n;
#define TEN(make, n)                                                                                         \
    make(n##0) make(n##1) make(n##2) make(n##3) make(n##4) make(n##5) make(n##6) make(n##7) make(n##8)       \
        make(n##9)
#define HUNDRED(n)                                                                                           \
    TEN(ONE, n##0)                                                                                           \
    TEN(ONE, n##1) TEN(ONE, n##2) TEN(ONE, n##3) TEN(ONE, n##4) TEN(ONE, n##5) TEN(ONE, n##6) TEN(ONE, n##7) \
        TEN(ONE, n##8) TEN(ONE, n##9)

struct records {
    HUNDRED(1) HUNDRED(2) HUNDRED(3) HUNDRED(4) HUNDRED(5) HUNDRED(6) HUNDRED(7) HUNDRED(8) HUNDRED(9)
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
