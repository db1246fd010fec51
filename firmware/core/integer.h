/* Integer helpers. The smallest target has no 64-bit multiplier. */
#ifndef NCA_INTEGER_H
#define NCA_INTEGER_H

#include <stdint.h>

#define NCA_TOP 127 /* activations lie in [-NCA_TOP, NCA_TOP] */

#define NCA_INLINE static inline __attribute__((always_inline))
/* For a hot loop. It gets all the registers, and a small frame: beyond a kilobyte of stack, Xtensa
 * takes three instructions to reach a variable. */
#define NCA_APART static __attribute__((noinline))

#ifndef __cplusplus
_Static_assert(-3 >> 1 == -2, "a right shift must round down");
#endif

static inline int32_t nca_clip(int32_t x, int32_t low, int32_t high) {
    return x < low ? low : x > high ? high : x;
}

/* `unit` is a power of two. */
static inline uint32_t nca_round_up(uint32_t x, uint32_t unit) {
    return (x + unit - 1) & ~(unit - 1);
}

static inline uint64_t nca_product(uint64_t x, uint32_t factor) {
    uint64_t result = 0;
    for (; factor; factor >>= 1, x += x)
        if (factor & 1) result += x;
    return result;
}

typedef int32_t __attribute__((may_alias)) nca_word;

/* Both ends are aligned, and `bytes` is a whole number of vectors. */
static inline void nca_copy(int8_t *__restrict to, const int8_t *__restrict from, int32_t bytes) {
#if __STDC_HOSTED__ /* a C library's copy is the faster one for a whole row */
    if (bytes > 256) {
        __builtin_memcpy(to, from, bytes);
        return;
    }
#endif
    nca_word *out = (nca_word *)to;
    const nca_word *in = (const nca_word *)from;
    for (const nca_word *end = in + bytes / 4; in < end; in += 4, out += 4)
        out[0] = in[0], out[1] = in[1], out[2] = in[2], out[3] = in[3];
}

#endif
