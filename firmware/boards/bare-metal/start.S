/* From the ROM to C. The ROM's code uses register windows; ours is call0 and never calls back. */
#define MEMCTL 97
#define CPENABLE 224
#define PIE (1 << 3)       /* the vector unit is coprocessor 3 */
#define NO_INTERRUPTS 0xF  /* and windows off, and out of any exception */

/* `wsr a3, register`, for those that Debian's assembler does not know. */
.macro wsr_a3 register
    .byte 0x30, \register, 0x13
.endm

    .section .vectors, "ax"
    .balign 1024
vectors:
    .org 0x300 /* kernel exception */
    j crashed
    .org 0x3C0 /* double exception */
    j crashed

    .text
    .literal_position
    .global _start
    .balign 4
_start:
    movi a2, 0
    j start
crashed: /* start again, and tell main */
    movi a2, 1
start:
    movi a3, NO_INTERRUPTS
    wsr a3, ps
    movi a3, vectors
    wsr a3, vecbase
    movi a3, PIE
    wsr_a3 CPENABLE
    movi a3, 0
    wsr_a3 MEMCTL /* no loop buffer: erratum 572, as in ESP-IDF's bootloader */
    rsync

    movi a4, _bss_start
    movi a5, _bss_end
1:  s32i a3, a4, 0
    addi a4, a4, 4
    bltu a4, a5, 1b

    movi a1, _stack_top
    call0 board_main
