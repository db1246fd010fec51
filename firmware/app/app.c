#include "app.h"

#include "board.h"

/* Longer than a host's pause between two tries, so the camera never spoils an exchange. */
#define ALONE_AFTER (5000 / BOARD_WAIT_MS)

app_camera_check app_camera;

static uint32_t marked_cells(void) {
    uint32_t size = app_size, block = app_block, blocks = 0;
    for (const int8_t *row = app_map; row < app_map + size * size; row += block * size)
        for (const int8_t *cell = row; cell < row + size; cell += block) blocks += *cell > 0;
    return blocks * block * block;
}

nca_status app_watch(app_entry *entry) {
    static const nca_options to_the_end;
    app_decision *decision = &entry->decision;
    nca_run run;
    decision->score = decision->backlog = entry->blood = 0;
    decision->reason = APP_DROPPED;
    app_clear_spent();
    nca_status status =
        app_triage_policy ? app_triage(decision, true) : app_infer(app_models, &to_the_end, &run);
    if (status != NCA_OK) return status;
    entry->blood = marked_cells();
    board_show(app_frame, app_map, app_size);
    return NCA_OK;
}

void app_run(bool crashed) {
    app_report_camera();
    for (app_model *model = app_models; model < app_models + app_model_count; model++) {
        app_self_check(model, crashed);
        app_report(model);
        if (model == app_models && model->status == NCA_OK)
            board_show(app_phantom, app_map, app_size);
    }
    app_entry entry;
    for (uint32_t silences = ALONE_AFTER, frames = 0;;) {
        int byte = board_read();
        if (byte >= 0) {
            silences = 0;
            app_serve(byte);
        } else if (silences < ALONE_AFTER) {
            silences++;
        } else if (board_capture(app_frame, app_size) && app_watch(&entry) == NCA_OK) {
            app_report_frame(frames++, &entry); /* a radio would take the place of this */
        }
    }
}
