/* The camera of the XIAO ESP32-S3 Sense. Written against esp32-camera v2.1.5. */
#include "board.h"
#include "options.h"
#include "peripherals.h"

#if WITH_CAMERA
#include "esp_camera.h"
#include "esp_log.h"
#include "pixels.h"
#include "sdkconfig.h"

#if !CONFIG_SPIRAM
#error "The camera needs PSRAM. Delete the sdkconfig of the earlier build, and build again."
#endif

static bool started;

void camera_start(void) {
    const camera_config_t config = {
        .pin_pwdn = -1, .pin_reset = -1, .pin_xclk = 10, .pin_sccb_sda = 40, .pin_sccb_scl = 39,
        .pin_d0 = 15, .pin_d1 = 17, .pin_d2 = 18, .pin_d3 = 16,
        .pin_d4 = 14, .pin_d5 = 12, .pin_d6 = 11, .pin_d7 = 48,
        .pin_vsync = 38, .pin_href = 47, .pin_pclk = 13,
        .xclk_freq_hz = 20000000,
        .ledc_timer = LEDC_TIMER_0,
        .ledc_channel = LEDC_CHANNEL_0,
        .pixel_format = PIXFORMAT_RGB565,
        .frame_size = FRAMESIZE_240X240,
        .fb_count = 2, /* with one, each picture would be as old as the last request */
        .fb_location = CAMERA_FB_IN_PSRAM, /* the internal RAM is the models' */
        .grab_mode = CAMERA_GRAB_LATEST,
    };
    started = esp_camera_init(&config) == ESP_OK;
    if (!started) ESP_LOGW("capsule", "no camera: frames come over USB only");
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
