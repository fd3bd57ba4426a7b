/* The Makefile has every skeleton include this first. */
#ifndef BS_SKELETON_H
#define BS_SKELETON_H

#include <bpf/libbpf.h>

/* A skeleton that had no memory for its list of programs still has their count, and libbpf 1.5 walks the
 * list. */
static inline void bs_destroy_skeleton(struct bpf_object_skeleton *skeleton)
{
    if (skeleton && !skeleton->progs)
        skeleton->prog_cnt = 0;
    bpf_object__destroy_skeleton(skeleton);
}

#define bpf_object__destroy_skeleton bs_destroy_skeleton

#endif
