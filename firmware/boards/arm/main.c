/* Run one frame on Linux for 64-bit Arm: a request, a blob and the frame in; the map out. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "neon.h"

static struct {
    nca_options options;
    uint32_t use_neon, blob_bytes, lane;
} request;

static _Alignas(NCA_LANES) uint8_t input[NCA_MAX_BYTES + NCA_MAX_SIZE * NCA_MAX_SIZE * 3];
static int8_t map[NCA_MAX_SIZE * NCA_MAX_SIZE];

static void require(bool condition, const char *otherwise) {
    if (condition) return;
    fprintf(stderr, "%s\n", otherwise);
    exit(EXIT_FAILURE);
}

int main(void) {
    nca_model model;
    nca_run run;
    require(fread(&request, sizeof request, 1, stdin) && fread(input, 1, sizeof input, stdin),
            "no request");
    require(!request.use_neon || nca_has_neon(), "this processor has no dot product");
    const nca_kernels *kernels = request.use_neon ? &nca_neon : &nca_portable;
    nca_status status = nca_load(&model, input, request.blob_bytes);
    require(status == NCA_OK, nca_message(status));
    uint32_t bytes = nca_arena_bytes(&model, kernels);
    void *arena = aligned_alloc(NCA_LANES, bytes);
    require(arena, "no memory");

    getpid(); /* instructions are counted from here to the next call */
    nca_start(&run, &model, kernels, arena, bytes, input + request.blob_bytes, &request.options);
    while (nca_step(&run)) {}
    nca_read(&run, request.lane, map);
    getpid();

    return !fwrite(map, model.size * model.size, 1, stdout);
}
