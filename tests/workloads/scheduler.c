// build: -lbpf
/*
 * Usage: scheduler OBJECT link|map
 * Loads scheduling.bpf.o and prints "loaded". At a SIGUSR1 it takes over the whole machine's scheduling, by a
 * link or by the map alone, and prints "ready". At the next it lets go and prints "N calls". For guests only.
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
    struct bpf_map *map = object ? bpf_object__find_map_by_name(object, "plain_queue") : NULL;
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
    __u64 calls;
    if (bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, ".bss"), &zero, &calls) < 0)
        err(1, "calls");
    printf("%llu calls\n", calls);
    await_signal(&signals, "done");
}
