/* Linux system calls under qemu-xtensa. start.S, pie_model.c and link.ld go with any `main`. */
#ifndef SYSTEM_H
#define SYSTEM_H

#include <stdint.h>

enum {
    SYS_READ = 12,
    SYS_WRITE = 13,
    SYS_POLL = 19,
    SYS_EXIT = 118,
    SYS_GETPID = 120, /* count.c prints its count at each of these */
    SYS_SIGALTSTACK = 224,
    SYS_RT_SIGACTION = 226,
};

/* A negative result is an errno. */
int32_t system_call(int32_t number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d);

/* ee.* instructions that count.c has not seen: one trap runs all that follow one another. */
extern uint32_t pie_unseen;

/* From link.ld. The stack starts as zeros and grows down. */
extern char code_start[], code_end[], stack_bottom[], stack_top[];

#endif
