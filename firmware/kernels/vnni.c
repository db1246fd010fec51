/* AVX-512 VNNI. Its product is unsigned × signed, so signed inputs are raised by OFFSET. */
#include "x86.h"

#ifdef NCA_X86
#include <immintrin.h>

#include "integer.h"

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

TARGET static inline void store_bytes(int8_t *to, vec x) {
    __m128i bytes = _mm512_cvtsepi32_epi8((__m512i)x);
    _mm_storeu_si128((__m128i *)to, _mm_max_epi8(bytes, _mm_set1_epi8(-NCA_TOP)));
}

TARGET static inline vec pack(const vec *x, int low) {
    __m512i terms = _mm512_packs_epi16(_mm512_packs_epi32((__m512i)x[0], (__m512i)x[1]),
                                       _mm512_packs_epi32((__m512i)x[2], (__m512i)x[3]));
    return (vec)_mm512_max_epi8(terms, _mm512_set1_epi8(low));
}

/* Keep a lane's three parts together, so that 18 channels fill 14 words and not 15. */
static const uint8_t BY_LANE[16] = {0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 12, 13, 14, 15};

static inline int32_t before_regrouping(int32_t at) { return at - at % 16 + BY_LANE[at % 16]; }

TARGET static inline vec regroup(vec x) {
    __m512i order = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)BY_LANE));
    return (vec)_mm512_shuffle_epi8((__m512i)x, order);
}

/* 64 words of (above, here, below, 0), raised. Unpacking works within each 16 bytes, so the
 * inputs' words are transposed first. */
TARGET static inline void stack(vec *to, const void *above, const void *here, const void *below) {
    __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __m512i sign = _mm512_set1_epi8(-OFFSET);
    __m512i a = _mm512_permutexvar_epi32(order, _mm512_loadu_si512(above)) ^ sign;
    __m512i h = _mm512_permutexvar_epi32(order, _mm512_loadu_si512(here)) ^ sign;
    __m512i b = _mm512_permutexvar_epi32(order, _mm512_loadu_si512(below)) ^ sign;
    __m512i low = _mm512_unpacklo_epi8(a, h), low_rest = _mm512_unpacklo_epi8(b, sign);
    __m512i high = _mm512_unpackhi_epi8(a, h), high_rest = _mm512_unpackhi_epi8(b, sign);
    to[0] = (vec)_mm512_unpacklo_epi16(low, low_rest);
    to[1] = (vec)_mm512_unpackhi_epi16(low, low_rest);
    to[2] = (vec)_mm512_unpacklo_epi16(high, high_rest);
    to[3] = (vec)_mm512_unpackhi_epi16(high, high_rest);
}

/* With the intrinsic, GCC 12 copies every sum to another register and back in each round. */
TARGET static inline vec dot(vec sum, vec x, vec w) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    return sum;
}

#include "simd_rows.h"
#endif
