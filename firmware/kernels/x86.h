/* The x86 kernels. Each is compiled for its own instructions; ask before calling it. */
#ifndef NCA_X86_H
#define NCA_X86_H

#include "nca.h"

#if defined(__x86_64__) && defined(__GNUC__) && !defined(__APPLE__)
#define NCA_X86 1

NCA_BEGIN_C

extern const nca_kernels nca_avx2, nca_vnni;

static inline bool nca_has_avx2(void) { return __builtin_cpu_supports("avx2"); }

static inline bool nca_has_vnni(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni");
}

/* Multiply-adds on registers alone, to measure the core's peak. Returns how many it did. */
uint64_t nca_avx2_spin(uint32_t rounds);
uint64_t nca_vnni_spin(uint32_t rounds);

NCA_END_C
#endif

#endif
