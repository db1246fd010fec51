/* Run one frame: a request, a blob and the frame on stdin; a reply and the maps on stdout. */
#include "nca.h"
#include "system.h"

static struct {
    uint32_t use_pie, blob_bytes;
    nca_options options;
} request;

static struct {
    uint32_t steps, updates, pie_unseen, arena_bytes, stack_bytes, code_bytes;
} reply;

static _Alignas(NCA_LANES) uint8_t blob[NCA_MAX_BYTES];
static _Alignas(NCA_LANES) uint8_t arena[2 * NCA_MAX_SIZE * NCA_MAX_SIZE * NCA_MAX_CHANNELS];
static uint8_t frame[NCA_MAX_SIZE * NCA_MAX_SIZE * 3];
static _Alignas(NCA_LANES) int8_t maps[(NCA_DEPTH + 1) * NCA_MAX_SIZE * NCA_MAX_SIZE];

static void transfer(int32_t call, void *data, uint32_t bytes) {
    for (uint32_t done = 0; done < bytes;) {
        int32_t file = call == SYS_WRITE ? 1 : 0;
        int32_t moved = system_call(call, file, (uintptr_t)data + done, bytes - done, 0);
        if (moved <= 0) system_call(SYS_EXIT, 74, 0, 0, 0);
        done += moved;
    }
}

/* The exit status is an nca_status. */
int main(void) {
    nca_model model;
    nca_run run;
    transfer(SYS_READ, &request, sizeof request);
    if (request.blob_bytes > sizeof blob) return NCA_TOO_LARGE;
    transfer(SYS_READ, blob, request.blob_bytes);
    nca_status status = nca_load(&model, blob, request.blob_bytes);
    if (status != NCA_OK) return status;
    transfer(SYS_READ, frame, model.size * model.size * 3);
    const nca_kernels *kernels = request.use_pie ? &nca_pie : &nca_portable;
    int32_t cells = model.size * model.size, lanes = model.header->joint ? NCA_DEPTH + 1 : 1;

    system_call(SYS_GETPID, 0, 0, 0, 0);
    status = nca_start(&run, &model, kernels, arena, sizeof arena, frame, &request.options);
    if (status != NCA_OK) return status;
    while (nca_step(&run)) {}
    for (int32_t lane = 0; lane < lanes; lane++) nca_read(&run, lane, maps + lane * cells);
    system_call(SYS_GETPID, 0, 0, 0, 0);

    const char *deepest = stack_bottom;
    while (!*deepest) deepest++;
    reply.steps = run.steps;
    reply.updates = run.updates;
    reply.pie_unseen = pie_unseen;
    reply.arena_bytes = nca_arena_bytes(&model, kernels);
    reply.stack_bytes = (stack_top - deepest + 15) & ~15;
    reply.code_bytes = code_end - code_start;
    transfer(SYS_WRITE, &reply, sizeof reply);
    transfer(SYS_WRITE, maps, lanes * cells);
    return NCA_OK;
}
