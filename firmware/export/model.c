#include "model.h"

#ifdef NCA_PIE
#define STORAGE /* in RAM: flash is slow, and every cell reads all of its level's weights */
#else
#define STORAGE const
#endif

static nca_run run;
static _Alignas(NCA_LANES) uint8_t arena[MODEL_ARENA_BYTES];
static _Alignas(NCA_LANES) STORAGE uint8_t blob[] = $blob;

nca_status model_run(const nca_kernels *kernels, const uint8_t *frame, int8_t *map) {
    static const nca_options options = {.seed = MODEL_SEED};
    static nca_model model;
    static bool loaded;
    nca_status status = loaded ? NCA_OK : nca_load(&model, blob, sizeof blob);
    loaded = status == NCA_OK;
    if (loaded) status = nca_start(&run, &model, kernels, arena, sizeof arena, frame, &options);
    if (status != NCA_OK) return status;
    while (nca_step(&run)) {}
    nca_read(&run, NCA_OUTPUT, map);
    return NCA_OK;
}

void model_read(int32_t lane, int8_t *map) { nca_read(&run, lane, map); }
