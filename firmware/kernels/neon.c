/* 64-bit Arm: NEON with the signed dot product, SDOT. */
#include "neon.h"

#ifdef NCA_NEON
#include <arm_neon.h>

#include "integer.h"

#ifdef __ARM_FEATURE_DOTPROD
#define TARGET
#elif defined(__clang__)
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#define KERNELS nca_neon
#define SPIN nca_neon_spin
#define NAME "neon"
#define WIDTH 4
#define OFFSET 0
#define regroup(x) (x) /* vectors of four lanes leave little padding */
#define before_regrouping(at) (at)

typedef int32_t vec __attribute__((vector_size(16), may_alias));
typedef int8_t term;

/* Only four bytes are read: they may be the last of a state. */
TARGET static inline vec widen(const int8_t *from) {
    int32_t four;
    __builtin_memcpy(&four, from, sizeof four);
    return (vec)vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(four)))));
}

TARGET static inline int16x8_t narrow(vec low, vec high) {
    return vqmovn_high_s32(vqmovn_s32((int32x4_t)low), (int32x4_t)high);
}

TARGET static inline void store_bytes(int8_t *to, vec x) {
    int8x8_t bytes = vmax_s8(vqmovn_s16(narrow(x, x)), vdup_n_s8(-NCA_TOP));
    __builtin_memcpy(to, &bytes, WIDTH);
}

TARGET static inline vec pack(const vec *x, int low) {
    int8x16_t terms = vqmovn_high_s16(vqmovn_s16(narrow(x[0], x[1])), narrow(x[2], x[3]));
    return (vec)vmaxq_s8(terms, vdupq_n_s8(low));
}

/* 16 words of (above, here, below, 0), by one interleaving store. */
TARGET static inline void stack(vec *to, const int8_t *above, const int8_t *here,
                                const int8_t *below) {
    int8x16x4_t rows = {{vld1q_s8(above), vld1q_s8(here), vld1q_s8(below), vdupq_n_s8(0)}};
    vst4q_s8((int8_t *)to, rows);
}

/* Not the intrinsic, which some compilers offer only to a file that is compiled for it. */
TARGET static inline vec dot(vec sum, vec x, vec w) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(w));
    return sum;
}

#include "simd_rows.h"
#endif
