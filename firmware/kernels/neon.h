/* The kernels for 64-bit Arm. They need NEON's dot product, so call nca_has_neon first. */
#ifndef NCA_NEON_H
#define NCA_NEON_H

#include "nca.h"

#if defined(__aarch64__) && (defined(__ARM_FEATURE_DOTPROD) || defined(__linux__))
#define NCA_NEON 1

#ifdef __ARM_FEATURE_DOTPROD /* the default on macOS */
static inline bool nca_has_neon(void) { return true; }
#else
#include <sys/auxv.h>
static inline bool nca_has_neon(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif

NCA_BEGIN_C

extern const nca_kernels nca_neon;

/* Multiply-adds on registers alone, to measure the core's peak. Returns how many it did. */
uint64_t nca_neon_spin(uint32_t rounds);

NCA_END_C
#endif

#endif
