/* For the sanitisers: run each case on stdin with every set of kernels, in memory of exact size.
 * A case is its options, its blob's length and the blob. Prints a status and the maps' CRCs. */
#include <stdio.h>
#include <stdlib.h>

#include "nca.h"
#include "neon.h"
#include "x86.h"

static void *allocate(size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, NCA_LANES, bytes)) abort();
    return memory;
}

static void run_with(const nca_model *model, const nca_kernels *set, const nca_options *options) {
    uint32_t pixels = model->size * model->size, bytes = nca_arena_bytes(model, set);
    uint8_t *frame = allocate(3 * pixels), *arena = allocate(bytes);
    int8_t *map = allocate(pixels);
    for (uint32_t i = 0; i < 3 * pixels; i++) frame[i] = i * i;
    nca_run run;
    if (nca_start(&run, model, set, arena, bytes - 1, frame, options) != NCA_SMALL_ARENA ||
        nca_start(&run, model, set, arena + 4, bytes, frame, options) != NCA_MISALIGNED ||
        nca_start(&run, model, set, arena, bytes, frame, options) != NCA_OK)
        abort();
    while (run.steps < 16 && nca_step(&run)) nca_read(&run, run.steps * 5, map);
    nca_read(&run, NCA_OUTPUT, map);
    printf(" %u", nca_crc32(0, map, pixels));
    free(frame), free(arena), free(map);
}

int main(void) {
    nca_options options;
    uint32_t bytes;
    while (fread(&options, sizeof options, 1, stdin) && fread(&bytes, sizeof bytes, 1, stdin)) {
        void *blob = allocate(bytes);
        nca_model model;
        nca_status status = nca_load(&model, blob, fread(blob, 1, bytes, stdin));
        printf("%d", status);
        if (status == NCA_OK) {
            run_with(&model, &nca_portable, &options);
#ifdef NCA_X86
            if (nca_has_avx2()) run_with(&model, &nca_avx2, &options);
            if (nca_has_vnni()) run_with(&model, &nca_vnni, &options);
#elif defined(NCA_NEON)
            if (nca_has_neon()) run_with(&model, &nca_neon, &options);
#endif
        }
        puts("");
        free(blob);
    }
    return 0;
}
