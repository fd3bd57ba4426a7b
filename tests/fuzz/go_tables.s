/* A seed: Go's tables for one function of 256 bytes at 0x1000, with one inlined call. A real program is too large. */
    .section .gopclntab, "a"
header: .long 0xfffffff1
    .byte 0, 0, 1, 8
    .quad 1, 1, 0, names - header, units - header, files - header, values - header, functions - header
names: .asciz "main.outer"
inner: .asciz "main.inner"
units: .long 0
files: .asciz "main.go"
values: .byte 0
sizes: .byte 2, 16, 32, 0xf0, 1, 0
zeros: .byte 2, 0x80, 2, 0
lines: .byte 20, 64, 2, 0xc0, 1, 0
calls: .byte 0, 64, 2, 0xc0, 1, 0
functions: .long 0, record - functions, 256, 0
record: .long 0, 0, 0, 0, sizes - values, zeros - values, lines - values, 3, 0, 1, 4 << 24
    .long 0, 0, calls - values, -1, -1, -1, 0

    .section .rodata
tree: .long 0, inner - names, 8, 1

    .section .noptrdata, "aw"
    .quad header, names
    .fill 19, 8, 0
    .quad 0x1100, 0x1000
    .fill 16, 8, 0
    .quad tree, tree
