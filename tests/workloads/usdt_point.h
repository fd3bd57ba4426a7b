/* The USDT point shop:sold. */
#ifndef USDT_POINT_H
#define USDT_POINT_H

/* What <sys/sdt.h> would make of it. */
static void pass_point(long number)
{
    __asm__ volatile("1: nop\n"
                     ".pushsection .note.stapsdt, \"\", \"note\"\n"
                     ".balign 4\n"
                     ".4byte 3f - 2f, 5f - 4f, 3\n"
                     "2: .asciz \"stapsdt\"\n"
                     "3: .balign 4\n"
                     "4: .8byte 1b, 0, 0\n"
                     ".asciz \"shop\", \"sold\", \"-8@%0\"\n"
                     "5: .balign 4\n"
                     ".popsection" ::"r"(number));
}

#endif
