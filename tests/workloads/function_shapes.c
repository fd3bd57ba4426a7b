/* Calls functions that begin and end in each of the ways that probes must cope with: function_shapes ROUNDS.
 */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The compiler may assume nothing of a weak function, so each stays a real call. */
#define PROBED __attribute__((weak))
#define KEEP() __asm__ volatile("" ::: "memory")

#define FUNCTION(name, code)                                                                                 \
    __asm__(".text\n.globl " #name "\n.type " #name ", %function\n.balign 16\n" #name ":\n" code             \
            "\n.size " #name ", .-" #name)

/* The note that <sys/sdt.h> writes, with operands of our own choice. */
#define MARKER(name, semaphore, operands)                                                                    \
    "990: nop\n.pushsection .note.stapsdt,\"\",%note\n.balign 4\n.4byte 8, 992f-991f, 3\n.asciz "            \
    "\"stapsdt\"\n"                                                                                          \
    "991: .8byte 990b, 0, " semaphore "\n.asciz \"shapes\"\n.asciz \"" name "\"\n.asciz \"" operands "\"\n"  \
    "992: .balign 4\n.popsection\n"

int marked_values[] = {10, -20, 30};
__attribute__((section(".probes"))) volatile unsigned short marked_semaphore;

long counts_down(long from), no_size(long number), has_data(long number), starts_locked(int *counter);
void marked(long index, const int *values);

#if defined(__x86_64__)
FUNCTION(counts_down, "dec %rdi\njg counts_down\nmov %rdi, %rax\nret");
FUNCTION(starts_locked, "lock incl (%rdi)\nmov $7, %eax\nret");
FUNCTION(has_data, "mov 1f(%rip), %eax\nret\n1: .byte 0xc3, 0xc3, 0xc3, 0xc3");
FUNCTION(after_endbr, "endbr64\npush %rbx\ncall getpid@PLT\npop %rbx\nret");
FUNCTION(uses_avx512,
         "vpxorq %zmm16, %zmm16, %zmm16\nvpcmpeqb 0xc3(%rdi), %zmm16, %k1\nkmovq %k1, %rax\nret");
FUNCTION(switches_stack, ".cfi_startproc\nmov %rdi, %rsp\nret\n.cfi_endproc");
FUNCTION(marked,
         MARKER("values", "marked_semaphore", "-4@(%rsi,%rdi,4) -4@8+marked_values(%rip) -8@$-5 8f@%xmm0")
             MARKER("twice", "0", "-8@%rdi") MARKER("twice", "0", "-4@(%rsi)") "ret");
__asm__(".globl no_size\n.type no_size, %function\nno_size: lea 1(%rdi), %rax\nret");
#else
FUNCTION(counts_down, "subs x0, x0, 1\nb.gt counts_down\nret");
FUNCTION(starts_locked, "1: ldxr w1, [x0]\nclrex\nmov x0, 7\nret");
FUNCTION(has_data, "ldr w0, 1f\nret\n1: .4byte 0xd65f03c0");
FUNCTION(marked, MARKER("values", "marked_semaphore", "-4@[x1, x0, lsl 2] -4@[x1, 8] -8@-5 8f@d0")
                     MARKER("twice", "0", "-8@x0") MARKER("twice", "0", "-4@[x1]") "ret");
__asm__(".globl no_size\n.type no_size, %function\nno_size: add x0, x0, 1\nret");
#endif

PROBED void empty(void)
{
    KEEP();
}

PROBED int leaf(int number)
{
    return -number;
}

extern int leaf_alias(int number) __attribute__((alias("leaf")));

PROBED int calls_leaf(int number)
{
    return 2 * leaf(number) + 1;
}

PROBED int jumps_to_leaf(int number)
{
    return leaf(number + 1);
}

PROBED int jumps_to_libc(void)
{
    return getppid();
}

PROBED int jumps_twice(void)
{
    KEEP();
    return jumps_to_libc();
}

PROBED int jumps_by_pointer(int (*function)(int))
{
    return function(3);
}

PROBED long recurses(long depth)
{
    long below = depth > 1 ? recurses(depth - 1) : 0;
    KEEP();
    return below + 1;
}

PROBED long jumps_to_recurses(long depth)
{
    return recurses(depth + 1);
}

PROBED void *returns_its_caller(void)
{
    return __builtin_return_address(0);
}

__attribute__((cold)) PROBED int rarely(int number)
{
    return number + (getppid() < 0);
}

PROBED int has_cold_part(int number)
{
    if (number % 2)
        return rarely(number) * rarely(number + 1);
    return number;
}

PROBED int chooses(int number)
{
    switch (number % 6) {
    case 0:
        return number * 3;
    case 1:
        return number ^ 77;
    case 2:
        return number << 4;
    case 3:
        return number / 9;
    case 4:
        return number - 40;
    default:
        return 5;
    }
}

PROBED short mixed(signed char small, double ratio, const char *name, unsigned count, long c, long d, long e,
                   long f, long g, int last)
{
    return (short)(small + (int)ratio + name[0] + count + c + d + e + f + g + last);
}

__attribute__((noreturn)) PROBED void never_returns(void)
{
    exit(0);
}

int main(int argc, char **argv)
{
    int rounds = argc > 1 ? atoi(argv[1]) : 0, counter = 0;
    if (rounds == 0)
        pause();
    long sum = 0;
    for (int i = 0; i < rounds; i++) {
        jmp_buf place;
        if (!_setjmp(place))
            _longjmp(place, 1);
        empty();
        sum += calls_leaf(i) + jumps_to_leaf(i) + jumps_by_pointer(leaf) + has_cold_part(i);
        sum += recurses(3) + jumps_to_recurses(1);
        sum += (jumps_to_libc() > 0) + (jumps_twice() > 0) + (returns_its_caller() != NULL) + chooses(i);
        sum += counts_down(5) + no_size(i) + has_data(i) + starts_locked(&counter);
        sum += mixed(-3, 1.5, "a", 4000000000U, 1, 2, 3, 4, 5, -9);
        marked(1, marked_values);
    }
    printf("%ld %d\n", sum, marked_semaphore);
    never_returns();
}
