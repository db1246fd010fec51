/* The S3's vector instructions for a QEMU that lacks them: each traps, and is carried out here.
 *
 * Only those that the kernels use are known. The model is stricter than the chip, which would go
 * on with a wrong result: a misaligned address or a sum past 20 bits ends the program.
 */
#include <stdbool.h>

#include "system.h"

#define UNCOUNTED __attribute__((section(".uncounted")))
#define INLINE static inline __attribute__((always_inline))
#define EACH(i) _Pragma("GCC unroll 16") for (int i = 0; i < 16; i++)

typedef union __attribute__((may_alias)) {
    int8_t lane[16];
    uint32_t word[4];
} vector;

typedef struct { /* Linux's ucontext for Xtensa */
    uint32_t flags, link, stack[3];
    uint32_t pc, ps, loop[3], sar, accumulator[2], a[16];
} context;

static vector q[8];
static int32_t qacc[16];
uint32_t pie_unseen;

UNCOUNTED static void fail(const char *message) {
    uint32_t length = 0;
    while (message[length]) length++;
    system_call(SYS_WRITE, 2, (uintptr_t)message, length, 0);
    system_call(SYS_EXIT, 70, 0, 0, 0);
}

INLINE uint32_t bits(uint32_t word, int first, int count) {
    return word >> first & ((1u << count) - 1);
}

INLINE int32_t extend(uint32_t value, int count) {
    return (int32_t)(value << (32 - count)) >> (32 - count);
}

/* The address in a register, which then moves on by `step`. */
INLINE void *access(uint32_t *address, uint32_t alignment, int32_t step) {
    if (*address & (alignment - 1)) fail("PIE: misaligned address\n");
    *address += step;
    return (void *)(*address - step);
}

INLINE void move(vector *to, const vector *from) {
    _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++) to->word[i] = from->word[i];
}

/* QACC += x × y lane by lane, or with `pitch` 0, x × one lane. */
INLINE void accumulate(const vector *x, const int8_t *y, int pitch) {
    uint32_t outside = 0;
    int32_t first = *y;
    EACH(i) outside |= (qacc[i] += x->lane[i] * (pitch ? y[i] : first)) + (1 << 19);
    if (outside >> 20) fail("PIE: a sum left QACC's 20 bits\n");
}

/* Replace `count` words of one 160-bit half of QACC, from word `first` on. */
INLINE void load_qacc(int32_t *half, int first, int count, const uint32_t *from) {
    _Pragma("GCC unroll 40") for (int nibble = 8 * first; nibble < 8 * (first + count); nibble++) {
        uint32_t value = bits(from[nibble / 8 - first], nibble % 8 * 4, 4), at = nibble % 5 * 4;
        half[nibble / 5] = extend((half[nibble / 5] & ~(15u << at)) | value << at, 20);
    }
}

INLINE bool long_instruction(uint32_t word, uint32_t *a) {
    vector *x = &q[bits(word, 0, 1) << 2 | bits(word, 14, 2)];
    vector *y = &q[bits(word, 12, 2) << 1 | bits(word, 23, 1)];
    int32_t step = 16;
    if ((word & 0xFC600F0E) == 0xE0200C0E) { /* ee.vsmulas.s8.qacc.ld.incp */
        accumulate(x, &y->lane[bits(word, 16, 3) << 1 | bits(word, 20, 1)], 0);
    } else if ((word & 0xF077000E) == 0xF003000E) { /* ee.vmulas.s8.qacc.ld.ip */
        accumulate(x, y->lane, 1);
        step *= extend(bits(word, 26, 2) << 4 | bits(word, 8, 4), 6);
    } else {
        return false;
    }
    move(&q[bits(word, 24, 2) << 1 | bits(word, 19, 1)], access(&a[bits(word, 4, 4)], 16, step));
    return true;
}

INLINE bool short_instruction(uint32_t word, uint32_t *a) {
    vector *u = &q[bits(word, 20, 2) << 1 | bits(word, 15, 1)];
    vector *x = &q[bits(word, 8, 3)], *y = &q[bits(word, 14, 1) << 2 | bits(word, 11, 2)];
    uint32_t *as = &a[bits(word, 4, 4)];
    int32_t steps = extend(bits(word, 22, 1) << 7 | bits(word, 8, 7), 8);
    uint32_t load = word & 0xBF800F;
    if ((word & 0x8F000F) == 0x830004) { /* ee.vld.128.ip */
        move(u, access(as, 16, 16 * steps));
    } else if ((word & 0x8F000F) == 0x8A0004) { /* ee.vst.128.ip */
        move(access(as, 16, 16 * steps), u);
    } else if ((word & 0xCF700F) == 0x8D2004) { /* ee.vld.128.xp */
        move(u, access(as, 16, a[bits(word, 8, 4)]));
    } else if (load == 0x000004 || load == 0x060004) { /* ee.ld.qacc_l.l.128.ip, and _h */
        load_qacc(qacc + (load == 0x060004) * 8, 0, 4, access(as, 16, 16 * steps));
    } else if (load == 0x160004 || load == 0x1E0004) { /* ee.ld.qacc_l.h.32.ip, and _h */
        load_qacc(qacc + (load == 0x1E0004) * 8, 4, 1, access(as, 4, 4 * steps));
    } else if ((word & 0xCF7F0F) == 0xCD7A04) { /* ee.srcmb.s8.qacc */
        EACH(i) {
            int32_t sum = qacc[i] >>= *as & 31;
            u->lane[i] = sum > 127 ? 127 : sum < -128 ? -128 : sum;
        }
    } else if ((word & 0xCF20FF) == 0x8E2044) { /* ee.vmax.s8 */
        EACH(i) u->lane[i] = x->lane[i] > y->lane[i] ? x->lane[i] : y->lane[i];
    } else if ((word & 0xFFA0FF) == 0x1A20C4) { /* ee.vmulas.s8.qacc */
        accumulate(x, y->lane, 1);
    } else if ((word & 0xCF7F0F) == 0xCD3B04) { /* ee.vldbc.8 */
        EACH(i) u->lane[i] = *(const int8_t *)*as;
    } else if ((word & 0xCF7FFF) == 0xCD7FA4) { /* ee.zero.q */
        EACH(i) u->lane[i] = 0;
    } else {
        return false;
    }
    return true;
}

UNCOUNTED static void on_illegal_instruction(int signal, void *info, context *saved) {
    (void)signal, (void)info;
    uint32_t done = 0;
    for (;; done++) {
        const uint8_t *at = (const uint8_t *)saved->pc;
        uint32_t word = at[0] | at[1] << 8 | at[2] << 16;
        if (long_instruction(word | (uint32_t)at[3] << 24, saved->a))
            saved->pc += 4;
        else if (short_instruction(word, saved->a))
            saved->pc += 3;
        else
            break;
    }
    if (!done) fail("PIE: unknown instruction\n");
    pie_unseen += done - 1;
}

void signal_return(void);

/* The handler has a stack of its own, so that it does not show in the program's. */
void pie_install(void) {
    enum { SIGILL = 4, SA_SIGINFO = 4, SA_RESTORER = 0x04000000, SA_ONSTACK = 0x08000000 };
    static vector stack[1024];
    static const uintptr_t place[] = {(uintptr_t)stack, 0, sizeof stack};
    static const uintptr_t action[] = {(uintptr_t)on_illegal_instruction,
                                       SA_SIGINFO | SA_RESTORER | SA_ONSTACK,
                                       (uintptr_t)signal_return, 0, 0};
    if (system_call(SYS_SIGALTSTACK, (uintptr_t)place, 0, 0, 0) ||
        system_call(SYS_RT_SIGACTION, SIGILL, (uintptr_t)action, 0, 8))
        fail("PIE: cannot install the handler\n");
}
