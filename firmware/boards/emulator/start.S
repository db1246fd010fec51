/* Start-up and system calls for qemu-xtensa, in the call0 ABI. */
    .text
    .literal_position
    .align 4
    .global _start
_start:
    movi sp, stack_top
    call0 pie_install
    call0 main
    mov a6, a2
    movi a2, 118 /* exit */
    syscall

    .align 4
    .global system_call
system_call: /* Linux takes the number in a2 and the arguments in a6, a3, a4 and a5 */
    mov a7, a6
    mov a6, a3
    mov a3, a4
    mov a4, a5
    mov a5, a7
    syscall
    ret

    .section .uncounted, "ax"
    .align 4
    .global signal_return
signal_return:
    movi a2, 225 /* rt_sigreturn */
    syscall
