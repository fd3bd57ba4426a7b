/*
 * Which BPF code lay at an address at a given time. Programs come and go, and the kernel soon gives a freed
 * address to the next one.
 */
#ifndef BS_BPF_CODE_H
#define BS_BPF_CODE_H

#include <stdbool.h>
#include <stdint.h>

#include "core/base/error.h"
#include "core/symbols/frame.h"

struct bs_bpf_code;

/* Without the privilege to list programs or to hear of new ones, it knows fewer; that is no error. */
struct bs_bpf_code *bs_bpf_code_open(struct bs_error *error);
void bs_bpf_code_close(struct bs_bpf_code *code); /* takes NULL */

/* Drain as soon as this is readable: a new program's lines can be read only while it is loaded. */
int bs_bpf_code_descriptor(const struct bs_bpf_code *code);
int bs_bpf_code_drain(struct bs_bpf_code *code, struct bs_error *error);

/* Reads a program's lines now, rather than at its first frame, by when it may have gone. */
void bs_bpf_code_learn(struct bs_bpf_code *code, uint32_t id);

/* No more addresses will come from before `time`. */
void bs_bpf_code_forget(struct bs_bpf_code *code, uint64_t time);

bool bs_bpf_code_contains(const struct bs_bpf_code *code, uint64_t address, uint64_t time);

/*
 * Symbolizes the address, if it is known. The strings hold until the next drain, learn or forget. Trampolines
 * are kernel frames. `callee` is where the call goes whose last byte is at the address, or 0.
 */
bool bs_bpf_code_symbolize(struct bs_bpf_code *code, uint64_t address, uint64_t time, struct bs_frame *frame,
                           uint64_t *callee);

#endif
