/* The camera, on the pins of options.h. Written against esp32-camera v2.1.5. */
#include "app.h"
#include "board.h"
#include "options.h"
#include "peripherals.h"

#if WITH_CAMERA
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "esp_camera.h"
#include "pixels.h"
#include "sdkconfig.h"

#if !CONFIG_SPIRAM || defined(CONFIG_SPIRAM_MODE_OCT) != OCTAL_PSRAM
#error "The camera needs this board's PSRAM. Delete the earlier build's sdkconfig, and build again."
#endif

static char description[200];

static void __attribute__((format(printf, 1, 2))) describe(const char *format, ...) {
    size_t length = strlen(description);
    va_list values;
    va_start(values, format);
    vsnprintf(description + length, sizeof description - length, format, values);
    va_end(values);
}

typedef int (*setter)(sensor_t *, int);

/* Some drivers leave a setter NULL, and some have one that only returns -1. */
static int call(setter set, sensor_t *sensor, int value) { return set ? set(sensor, value) : -1; }

/* The models judge colour, so the sensor may not change it with the scene. */
static void set_white_balance(sensor_t *sensor) {
    /* A mode other than 0 has fixed gains. Two switches apply them, on sensors that have those.
     * The order matters: on the GC0308 the first would undo the mode, and to the SC030IOT, which
     * has no modes, the second is a gain. */
    call(sensor->set_whitebal, sensor, 1);
    if (call(sensor->set_wb_mode, sensor, CAMERA_WHITE_BALANCE) == 0)
        call(sensor->set_awb_gain, sensor, 1);
    else if (CAMERA_WHITE_BALANCE)
        describe("; white balance NOT fixed");
}

/* Automatic exposure meters brightness, to which red adds little. Aim low, or red clips. */
static void aim_darker(sensor_t *sensor) {
    int level = sensor->id.PID == OV5640_PID ? -2 : -1; /* the OV5640 starts at the aim of -1 */
    if (call(sensor->set_ae_level, sensor, level) != 0 || sensor->status.ae_level != level)
        describe("; aim of the automatic exposure NOT lowered");
}

/* A driver clamps a value, or ignores it, with no error. Its status has the one that it `took`. */
static void check_fixed(sensor_t *sensor, const char *name, setter automatic, int wanted,
                        int took) {
    if (!took) call(automatic, sensor, 1);
    if (wanted && !took)
        describe("; %s NOT fixed", name);
    else if (took != wanted)
        describe("; %s %d, NOT %d", name, took, wanted);
}

/* Some drivers' switches return their new state, so only a negative result is a failure. */
static bool fix(sensor_t *sensor, setter automatic, setter manual, int value) {
    return value && call(automatic, sensor, 0) >= 0 && call(manual, sensor, value) == 0;
}

static void set_exposure(sensor_t *sensor) {
    camera_status_t *status = &sensor->status;
    status->aec_value = status->agc_gain = 0;
    bool fixed = fix(sensor, sensor->set_exposure_ctrl, sensor->set_aec_value, CAMERA_EXPOSURE);
    int exposure = fixed ? status->aec_value : 0;
    check_fixed(sensor, "exposure", sensor->set_exposure_ctrl, CAMERA_EXPOSURE, exposure);
    fixed = fix(sensor, sensor->set_gain_ctrl, sensor->set_agc_gain, CAMERA_GAIN);
    int gain = fixed ? status->agc_gain : 0;
    check_fixed(sensor, "gain", sensor->set_gain_ctrl, CAMERA_GAIN, gain);
    if (!exposure || !gain) aim_darker(sensor);
}

/* A board may be sold with several sensors, each of which lies its own way. */
static void set_orientation(sensor_t *sensor) {
    static const struct {
        int pid; /* 0 in the last row, which is for any other sensor */
        bool flip, mirror;
    } rows[] = {CAMERA_SENSORS {0, CAMERA_FLIP, CAMERA_MIRROR}};
    int i = 0;
    while (rows[i].pid && rows[i].pid != sensor->id.PID) i++;
    if (rows[i].flip && call(sensor->set_vflip, sensor, 1) < 0) describe("; NOT flipped");
    if (rows[i].mirror && call(sensor->set_hmirror, sensor, 1) < 0) describe("; NOT mirrored");
}

void camera_start(void) {
    const camera_config_t config = {
        .pin_pwdn = CAMERA_PWDN, .pin_reset = CAMERA_RESET, .pin_xclk = CAMERA_XCLK,
        .pin_sccb_sda = CAMERA_SDA, .pin_sccb_scl = CAMERA_SCL,
        .pin_d0 = CAMERA_D0, .pin_d1 = CAMERA_D1, .pin_d2 = CAMERA_D2, .pin_d3 = CAMERA_D3,
        .pin_d4 = CAMERA_D4, .pin_d5 = CAMERA_D5, .pin_d6 = CAMERA_D6, .pin_d7 = CAMERA_D7,
        .pin_vsync = CAMERA_VSYNC, .pin_href = CAMERA_HREF, .pin_pclk = CAMERA_PCLK,
        .xclk_freq_hz = CAMERA_XCLK_MHZ * 1000000,
        .ledc_timer = LEDC_TIMER_0,
        .ledc_channel = LEDC_CHANNEL_0,
        .pixel_format = PIXFORMAT_RGB565,
        .frame_size = FRAMESIZE_240X240,
        .fb_count = 2, /* with one, each picture would be as old as the last request */
        .fb_location = CAMERA_FB_IN_PSRAM, /* the internal RAM is the models' */
        .grab_mode = CAMERA_GRAB_LATEST,
    };
    esp_err_t error = esp_camera_init(&config);
    app_camera.description = description;
    if (error != ESP_OK) {
        app_camera.state = APP_CAMERA_FAILED;
        describe("did NOT start, with %s", esp_err_to_name(error));
        return;
    }
    app_camera.state = APP_CAMERA_STARTED;
    sensor_t *sensor = esp_camera_sensor_get();
    const camera_sensor_info_t *info = esp_camera_sensor_get_info(&sensor->id);
    describe("%s", info ? info->name : "an unknown sensor");
    set_orientation(sensor);
    set_white_balance(sensor);
    set_exposure(sensor);
}

bool board_capture(uint8_t *rgb, uint32_t size) {
    camera_fb_t *picture = app_camera.state == APP_CAMERA_STARTED ? esp_camera_fb_get() : NULL;
    if (!picture) return false;
    bool whole = picture->len >= 2 * picture->width * picture->width;
    if (whole) pixels_shrink(picture->buf, picture->width, rgb, size);
    esp_camera_fb_return(picture);
    return whole;
}
#else
void camera_start(void) {}

bool board_capture(uint8_t *rgb, uint32_t size) {
    (void)rgb, (void)size;
    return false;
}
#endif
