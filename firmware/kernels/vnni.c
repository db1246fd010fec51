/* AVX-512 VNNI. Its product is unsigned × signed, so signed inputs are raised by OFFSET. */
#include "x86.h"

#ifdef NCA_X86
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vnni")))
#define WIDTH 16
#define OFFSET 128
#define KERNELS nca_vnni
#define SPIN nca_vnni_spin
#define NAME "vnni"

typedef int32_t vec __attribute__((vector_size(64), may_alias));
typedef int8_t term;

TARGET static inline vec widen(const int8_t *from) {
    return (vec)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)from));
}

TARGET static inline vec clip(vec x, vec low, vec high) {
    return (vec)_mm512_min_epi32(_mm512_max_epi32((__m512i)x, (__m512i)low), (__m512i)high);
}

TARGET static inline void store_bytes(int8_t *to, vec x) {
    _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)x));
}

#define store_terms store_bytes

TARGET static inline vec dot16(vec sum, vec x, vec w) {
    return (vec)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)x, (__m512i)w);
}

/* With the intrinsic, GCC 12 copies every sum to another register and back in each round. */
TARGET static inline vec dot(vec sum, vec x, vec w) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    return sum;
}

#include "x86_rows.h"
#endif
