/* Holds a program that does nothing on sched_switch, until it is ended. */
// build: -lbpf
#include <bpf/bpf.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    static const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "empty_switch", "GPL", code, 2, NULL);
    if (program < 0 || bpf_raw_tracepoint_open("sched_switch", program) < 0) {
        perror("empty_switch");
        return 1;
    }
    puts("ready");
    fflush(stdout);
    pause();
}
