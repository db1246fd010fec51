/* The camera, on the pins of options.h. Written against esp32-camera v2.1.5. */
#include "board.h"
#include "options.h"
#include "peripherals.h"

#if WITH_CAMERA
#include "esp_camera.h"
#include "esp_log.h"
#include "pixels.h"
#include "sdkconfig.h"

#if !CONFIG_SPIRAM || defined(CONFIG_SPIRAM_MODE_OCT) != OCTAL_PSRAM
#error "The camera needs this board's PSRAM. Delete the earlier build's sdkconfig, and build again."
#endif

static bool started;

/* The models judge colour, so the sensor may not change it with the scene. Not 0 on a failure. */
static int set_colour(sensor_t *sensor) {
    /* A mode other than 0 has fixed gains. The first two switches apply them, so they stay on. */
    int failed = sensor->set_whitebal(sensor, 1);
    failed |= sensor->set_awb_gain(sensor, 1);
    failed |= sensor->set_wb_mode(sensor, CAMERA_WHITE_BALANCE);
    /* Automatic exposure meters brightness, to which red adds little. Aim low, or red clips. */
    failed |= sensor->set_ae_level(sensor, -1);
    failed |= sensor->set_exposure_ctrl(sensor, !CAMERA_EXPOSURE);
    if (CAMERA_EXPOSURE) failed |= sensor->set_aec_value(sensor, CAMERA_EXPOSURE);
    failed |= sensor->set_gain_ctrl(sensor, !CAMERA_GAIN);
    if (CAMERA_GAIN) failed |= sensor->set_agc_gain(sensor, CAMERA_GAIN);
    return failed;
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
    started = esp_camera_init(&config) == ESP_OK;
    if (!started) {
        ESP_LOGW("capsule", "no camera: frames come over USB only");
        return;
    }
    sensor_t *sensor = esp_camera_sensor_get();
    if (CAMERA_FLIP) sensor->set_vflip(sensor, 1);
    if (set_colour(sensor)) ESP_LOGW("capsule", "the sensor refused its white balance or exposure");
}

bool board_capture(uint8_t *rgb, uint32_t size) {
    camera_fb_t *picture = started ? esp_camera_fb_get() : NULL;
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
