/* Linked between the application and its board or kernels, with ld's --wrap. */
#include "app.h"
#include "board.h"

#ifdef FAULTY_VECTORS
/* One bit of one hidden channel, in the last row of the second model. */
bool __real_nca_step(nca_run *run);
bool __wrap_nca_step(nca_run *run) {
    bool more = __real_nca_step(run);
    if (run->kernels == &nca_pie && run->model == &app_models[1].nca) {
        if (!more) run->state[255 * 16 + 1] ^= 1;
        if (run->frame == app_frame) run->state[0] = 99; /* shows whether they are used after all */
    }
    return more;
}
#endif

#if defined(FAULTY_VECTORS) || defined(PICTURES)
/* A counter that wraps at every other reading. */
uint32_t __wrap_board_cycles(void) {
    static uint32_t now;
    return now += 2000000001;
}

uint32_t __wrap_board_mhz(void) { return 240; }

bool __wrap_board_capture(uint8_t *rgb, uint32_t size) {
    static uint8_t pictures;
    pictures++;
    for (uint32_t i = 0; i < 3 * size * size; i++) rgb[i] = i + pictures;
    return true;
}
#endif

#ifdef CRASHED
void __real_app_run(bool crashed);
void __wrap_app_run(bool crashed) {
    app_models[1].bytes -= 16;
    __real_app_run(!crashed);
}

void __wrap_nca_pie_cells(void) { __builtin_trap(); }
#endif

#if defined(NO_SENSOR) || defined(GC2145)
void __real_app_run(bool crashed);
void __wrap_app_run(bool crashed) {
#ifdef NO_SENSOR
    app_camera = (app_camera_check){APP_CAMERA_FAILED, "did NOT start, with ESP_FAIL"};
#else
    app_camera = (app_camera_check){APP_CAMERA_STARTED, "GC2145; white balance NOT fixed"};
#endif
    __real_app_run(crashed);
}
#endif
