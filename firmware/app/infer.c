/* Running a model, with the kernels that passed the check at boot. */
#include "app.h"
#include "board.h"

#define UPDATES_A_REPORT 1024 /* cell updates between two lines of progress, at least */

static nca_status timed_run(const app_model *model, const nca_kernels *kernels,
                            const uint8_t *frame, const nca_options *options, app_result *result) {
    uint32_t then = board_cycles();
    nca_status status =
        nca_start(&result->run, &model->nca, kernels, app_arena, app_arena_bytes, frame, options);
    if (status != NCA_OK) return status;
    result->cycles = 0;
    bool reporting = frame == app_phantom && kernels == &nca_portable; /* the self-check's slow run */
    uint32_t reported = 0;
    for (bool more = true; more;) { /* step by step: the counter wraps in 18 s at 240 MHz */
        more = nca_step(&result->run);
        if (!more) nca_read(&result->run, model->lane, app_map);
        uint32_t now = board_cycles();
        result->cycles += now - then;
        then = now;
        if (reporting && result->run.updates - reported >= UPDATES_A_REPORT) {
            reported = result->run.updates;
            app_report_progress(model, result->run.steps);
            then = board_cycles();
        }
    }
    return NCA_OK;
}

/* The CRC of every channel, since a saturated output could hide a fault. The output is read last,
 * and so stays in app_map. */
static uint32_t state_checksum(const nca_run *run) {
    uint32_t crc = 0;
    for (int32_t lane = run->model->level[run->level].channels - 1; lane >= NCA_OUTPUT; lane--) {
        nca_read(run, lane, app_map);
        crc = nca_crc32(crc, app_map, app_size * app_size);
    }
    return crc;
}

void app_self_check(app_model *model, bool crashed) {
    static const nca_options to_the_end;
    app_result result;
    uint32_t vector_checksum = 0;
    model->verdict = APP_CRASHED;
    model->vector_cycles = 0;
    model->status = nca_load(&model->nca, model->blob, model->bytes);
    if (model->status == NCA_OK && (uint32_t)model->nca.size != app_size)
        model->status = NCA_BAD_SHAPE;
    if (model->status != NCA_OK) return;
    if (model > app_models && model->blob == model[-1].blob) { /* it has just been checked */
        model->status = model[-1].status;
        model->verdict = model[-1].verdict;
        model->vector_cycles = model[-1].vector_cycles;
        model->portable_cycles = model[-1].portable_cycles;
        return;
    }

    if (!crashed) {
        model->status = timed_run(model, &nca_pie, app_phantom, &to_the_end, &result);
        if (model->status != NCA_OK) return;
        model->vector_cycles = result.cycles;
        vector_checksum = state_checksum(&result.run);
    }
    model->status = timed_run(model, &nca_portable, app_phantom, &to_the_end, &result);
    if (model->status != NCA_OK) return;
    model->portable_cycles = result.cycles;
    if (!crashed)
        model->verdict = vector_checksum == state_checksum(&result.run) ? APP_AGREED : APP_DIFFERED;
}

nca_status app_infer(const app_model *model, const nca_options *options, app_result *result) {
    if (model->status != NCA_OK) return model->status;
    const nca_kernels *kernels = model->verdict == APP_AGREED ? &nca_pie : &nca_portable;
    return timed_run(model, kernels, app_frame, options, result);
}

void app_finish(const app_model *model, app_result *result) {
    result->run.options.skip_healthy = 0;
    while (nca_step(&result->run)) {}
    nca_read(&result->run, model->lane, app_map);
}
