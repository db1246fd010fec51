/* AVX2. Its byte product saturates, so inputs and weights are widened to 16 bits. */
#include "x86.h"

#ifdef NCA_X86
#include <immintrin.h>

#include "integer.h"

#define TARGET __attribute__((target("avx2")))
#define WIDTH 8
#define OFFSET 0
#define KERNELS nca_avx2
#define SPIN nca_avx2_spin
#define NAME "avx2"
#define regroup(x) (x) /* words of two inputs leave little padding */
#define before_regrouping(at) (at)

typedef int32_t vec __attribute__((vector_size(32), may_alias));
typedef int16_t term;

TARGET static inline vec widen(const int8_t *from) {
    return (vec)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

TARGET static inline void store_bytes(int8_t *to, vec x) {
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                                     _mm256_extracti128_si256((__m256i)x, 1));
    __m128i bytes = _mm_packs_epi16(halves, halves);
    _mm_storel_epi64((__m128i *)to, _mm_max_epi8(bytes, _mm_set1_epi8(-NCA_TOP)));
}

TARGET static inline vec pack(const vec *x, int low) {
    __m256i terms = _mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]);
    terms = _mm256_min_epi16(terms, _mm256_set1_epi16(NCA_TOP));
    return (vec)_mm256_max_epi16(terms, _mm256_set1_epi16(low));
}

/* For 16 values, eight at a time: words of (above, here), then words of (below, its sign). */
TARGET static inline void stack(vec *to, const int8_t *above, const int8_t *here,
                                const int8_t *below) {
    for (int at = 0; at < 2 * WIDTH; at += WIDTH) {
        __m256i high = _mm256_slli_epi32((__m256i)widen(here + at), 16);
        *to++ = (vec)_mm256_blend_epi16((__m256i)widen(above + at), high, 0xAA);
        *to++ = widen(below + at);
    }
}

TARGET static inline vec dot(vec sum, vec x, vec w) {
    return sum + (vec)_mm256_madd_epi16((__m256i)x, (__m256i)w);
}

#include "simd_rows.h"
#endif
