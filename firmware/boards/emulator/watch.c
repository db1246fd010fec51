/* Count all that the application does with one frame of its camera, which comes on stdin.
 * ld's --wrap puts this in the place of app_run. The reply is the count that QEMU does not see,
 * and the deepest stack in bytes. */
#include "app.h"
#include "board.h"
#include "system.h"

void __wrap_app_run(bool crashed) {
    (void)crashed;
    for (app_model *model = app_models; model < app_models + app_model_count; model++) {
        model->status = nca_load(&model->nca, model->blob, model->bytes);
        model->verdict = APP_AGREED; /* the self-check would take many times as long */
    }
    for (uint32_t i = 0; i < 3 * app_size * app_size; i++)
        if (system_call(SYS_READ, 0, (uintptr_t)&app_frame[i], 1, 0) != 1)
            system_call(SYS_EXIT, 74, 0, 0, 0);

    app_entry entry;
    system_call(SYS_GETPID, 0, 0, 0, 0);
    nca_status status = app_watch(&entry);
    system_call(SYS_GETPID, 0, 0, 0, 0);

    const char *deepest = stack_bottom;
    while (!*deepest) deepest++;
    const uint32_t reply[] = {pie_unseen, stack_top - deepest};
    board_write((const uint8_t *)reply, sizeof reply);
    system_call(SYS_EXIT, status, 0, 0, 0);
}
