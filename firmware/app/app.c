#include "app.h"

#include "board.h"

/* Longer than a host's pause between two tries, so the camera never spoils an exchange. */
#define ALONE_AFTER (5000 / BOARD_WAIT_MS)

/* With no host, the models watch the camera. A radio would take the place of the report. */
static void watch(void) {
    static const nca_options defaults;
    app_result result;
    app_decision decision;
    if (!board_capture(app_frame, app_size)) return;
    bool sending = app_triage_policy && app_triage(&decision) == NCA_OK && decision.reason;
    if (sending) app_report_sending(&decision);
    if (sending || app_infer(app_models, &defaults, &result) == NCA_OK)
        board_show(app_frame, app_map, app_size);
}

void app_run(bool crashed) {
    for (app_model *model = app_models; model < app_models + app_model_count; model++) {
        app_self_check(model, crashed);
        app_report(model);
        if (model == app_models && model->status == NCA_OK)
            board_show(app_phantom, app_map, app_size);
    }
    for (uint32_t silences = ALONE_AFTER;;) {
        int byte = board_read();
        if (byte >= 0) {
            silences = 0;
            app_serve(byte);
        } else if (silences < ALONE_AFTER) {
            silences++;
        } else {
            watch();
        }
    }
}
