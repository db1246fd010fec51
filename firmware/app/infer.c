/* Running a model, with the kernels that passed the check at boot. */
#include "app.h"
#include "board.h"

#define UPDATES_A_REPORT 1024 /* cell updates between two lines of progress, at least */

app_cost app_spent;
uint32_t app_block;

void app_clear_spent(void) { app_spent.cycles = app_spent.steps = 0; }

void app_read(const app_model *model, const nca_run *run) {
    nca_read(run, model->lane, app_map);
    app_block = 1u << (model->nca.header->levels - 1 - run->level);
    if (model != app_models || !app_bleeding_threshold) return;
    for (uint32_t i = 0; i < app_size * app_size; i++) {
        int32_t value = app_map[i] - app_bleeding_threshold;
        app_map[i] = value < -127 ? -127 : value > 127 ? 127 : value;
    }
}

/* The cycles are summed step by step: the counter wraps in 18 s at 240 MHz. */
static void timed_steps(const app_model *model, nca_run *run, uint32_t then) {
    bool slow_self_check = run->frame == app_phantom && run->kernels == &nca_portable;
    uint32_t reported = 0;
    for (bool more = true; more;) {
        more = nca_step(run);
        if (!more) app_read(model, run);
        uint32_t now = board_cycles();
        app_spent.steps += more;
        app_spent.cycles += now - then;
        then = now;
        if (slow_self_check && run->updates - reported >= UPDATES_A_REPORT) {
            reported = run->updates;
            app_report_progress(model, run->steps);
            then = board_cycles();
        }
    }
}

static nca_status timed_run(const app_model *model, const nca_kernels *kernels,
                            const uint8_t *frame, const nca_options *options, nca_run *run) {
    uint32_t then = board_cycles();
    nca_status status =
        nca_start(run, &model->nca, kernels, app_arena, app_arena_bytes, frame, options);
    if (status == NCA_OK) timed_steps(model, run, then);
    return status;
}

/* The CRC of every channel, since a saturated output could hide a fault. */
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
    nca_run run;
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
        app_clear_spent();
        model->status = timed_run(model, &nca_pie, app_phantom, &to_the_end, &run);
        if (model->status != NCA_OK) return;
        model->vector_cycles = app_spent.cycles;
        vector_checksum = state_checksum(&run);
    }
    app_clear_spent();
    model->status = timed_run(model, &nca_portable, app_phantom, &to_the_end, &run);
    if (model->status != NCA_OK) return;
    model->portable_cycles = app_spent.cycles;
    if (!crashed)
        model->verdict = vector_checksum == state_checksum(&run) ? APP_AGREED : APP_DIFFERED;
    app_read(model, &run);
}

nca_status app_infer(const app_model *model, const nca_options *options, nca_run *run) {
    if (model->status != NCA_OK) return model->status;
    const nca_kernels *kernels = model->verdict == APP_AGREED ? &nca_pie : &nca_portable;
    return timed_run(model, kernels, app_frame, options, run);
}

void app_finish(const app_model *model, nca_run *run) {
    run->options.skip_healthy = 0;
    timed_steps(model, run, board_cycles());
}
