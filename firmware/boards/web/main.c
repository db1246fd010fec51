/* The engine as a WebAssembly module, for the book's live page. JavaScript fills its buffers. */
#include "nca.h"

#define EXPORT(name) __attribute__((export_name(#name))) name

static _Alignas(NCA_LANES) uint8_t blob[NCA_MAX_BYTES], arena[1 << 20];
static uint8_t frame[NCA_MAX_SIZE * NCA_MAX_SIZE * 3];
static int8_t map[NCA_MAX_SIZE * NCA_MAX_SIZE];
static nca_options options;
static nca_model model;
static nca_run run;

uint8_t *EXPORT(blob_at)(void) { return blob; }
uint8_t *EXPORT(frame_at)(void) { return frame; }
nca_options *EXPORT(options_at)(void) { return &options; }

nca_status EXPORT(start)(uint32_t blob_bytes) {
    nca_status status = nca_load(&model, blob, blob_bytes);
    if (status != NCA_OK) return status;
    return nca_start(&run, &model, &nca_portable, arena, sizeof arena, frame, &options);
}

bool EXPORT(step)(void) { return nca_step(&run); }
uint32_t EXPORT(steps)(void) { return run.steps; }
uint32_t EXPORT(updates)(void) { return run.updates; }
int32_t EXPORT(grid)(void) { return model.level[run.level].size; }
int32_t EXPORT(lanes)(void) { return model.level[run.level].channels - NCA_IMAGE; }

int8_t *EXPORT(lane)(int32_t index) {
    nca_read(&run, index, map);
    return map;
}
