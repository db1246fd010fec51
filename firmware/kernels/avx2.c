/* AVX2. Its byte product saturates, so inputs and weights are widened to 16 bits. */
#include "x86.h"

#ifdef NCA_X86
#include <immintrin.h>

#define TARGET __attribute__((target("avx2")))
#define WIDTH 8
#define OFFSET 0
#define KERNELS nca_avx2
#define SPIN nca_avx2_spin
#define NAME "avx2"

typedef int32_t vec __attribute__((vector_size(32), may_alias));
typedef int16_t term;

TARGET static inline vec widen(const int8_t *from) {
    return (vec)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

TARGET static inline vec clip(vec x, vec low, vec high) {
    return (vec)_mm256_min_epi32(_mm256_max_epi32((__m256i)x, (__m256i)low), (__m256i)high);
}

TARGET static inline __m128i halve(vec x) {
    return _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                           _mm256_extracti128_si256((__m256i)x, 1));
}

TARGET static inline void store_terms(term *to, vec x) {
    _mm_storeu_si128((__m128i *)to, halve(x));
}

TARGET static inline void store_bytes(int8_t *to, vec x) {
    _mm_storel_epi64((__m128i *)to, _mm_packs_epi16(halve(x), halve(x)));
}

TARGET static inline vec dot16(vec sum, vec x, vec w) {
    return sum + (vec)_mm256_madd_epi16((__m256i)x, (__m256i)w);
}

#define dot dot16

#include "x86_rows.h"
#endif
