// build: -lbpf
/*
 * Usage: scheduler OBJECT link|map
 * Loads a scheduler and prints "loaded". At a SIGUSR1 it takes over the whole machine's scheduling, by a
 * link or by the map alone, and prints "ready". At the next it lets go and prints "N... calls", a number for
 * each counter in its .bss. For guests only.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Newer than the headers that we build with. */
enum {
    MAP_FOR_LINK = 1 << 13,
    ATTACH_STRUCT_OPS = 44
};

enum {
    MOST_COUNTERS = 8
};

static void await_signal(const sigset_t *signals, const char *state)
{
    int signal;
    puts(state);
    fflush(stdout);
    sigwait(signals, &signal);
}

int main(int argc, char **argv)
{
    if (argc != 3 || !getenv("BPFSCRIPT_GUEST"))
        errx(2, "expected an object and a way, and to run in a guest");
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    struct bpf_object *object = bpf_object__open(argv[1]);
    if (!object)
        err(1, "%s", argv[1]);
    struct bpf_map *map = bpf_object__next_map(object, NULL);
    while (map && bpf_map__type(map) != BPF_MAP_TYPE_STRUCT_OPS)
        map = bpf_object__next_map(object, map);
    struct bpf_program *init = bpf_object__find_program_by_name(object, "turns_init");
    if (init)
        bpf_program__set_flags(init, BPF_F_SLEEPABLE);
    bool by_link = strcmp(argv[2], "link") == 0;
    if (!map || bpf_map__set_map_flags(map, by_link ? MAP_FOR_LINK : 0) < 0 || bpf_object__load(object) < 0)
        err(1, "load");
    await_signal(&signals, "loaded");
    /* Older libbpf only fills the map here, and newer makes the link too. */
    struct bpf_link *filled = bpf_map__attach_struct_ops(map);
    bool needs_link = filled && by_link && bpf_link__fd(filled) == bpf_map__fd(map);
    int link = needs_link ? bpf_link_create(bpf_map__fd(map), 0, (int)ATTACH_STRUCT_OPS, NULL) : -1;
    if (!filled || (needs_link && link < 0))
        err(1, "attach");
    await_signal(&signals, "ready");
    if (needs_link)
        close(link);
    bpf_link__destroy(filled);

    __u32 zero = 0;
    __u64 calls[MOST_COUNTERS];
    const struct bpf_map *counters = bpf_object__find_map_by_name(object, ".bss");
    if (bpf_map_lookup_elem(bpf_map__fd(counters), &zero, calls) < 0)
        err(1, "calls");
    for (size_t i = 0; i < bpf_map__value_size(counters) / sizeof(calls[0]); i++)
        printf("%llu ", calls[i]);
    puts("calls");
    await_signal(&signals, "done");
}
