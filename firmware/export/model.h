/* A model from `capsule export`. Research software, not a medical device. */
#ifndef CAPSULE_MODEL_H
#define CAPSULE_MODEL_H

#include "nca.h"
#include "target.h"

#define MODEL_SIZE $size /* side of a frame and of its map */
#define MODEL_CELLS (MODEL_SIZE * MODEL_SIZE)
#define MODEL_LOGIT_SCALE $scale /* logit = a cell of the map * MODEL_LOGIT_SCALE / NCA_ONE */
#define MODEL_SEED ${seed}u
#define MODEL_ARENA_BYTES $arena

/* The fastest kernels for this processor. &nca_portable runs on any. */
#ifdef NCA_PIE
#define MODEL_KERNELS (&nca_pie)
#else
#define MODEL_KERNELS (&nca_portable)
#endif

NCA_BEGIN_C

/* From a frame, (size, size, 3) RGB, to its map, (size, size). All calls share one static arena,
 * so only one may run at a time. */
nca_status model_run(const nca_kernels *kernels, const uint8_t *frame, int8_t *map);

/* Another map of the last run, which must have succeeded: a joint model's NCA_ANOMALY or NCA_DEPTH. */
void model_read(int32_t lane, int8_t *map);

NCA_END_C

#endif
