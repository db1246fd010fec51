/* A stand-in for a sensor's driver, which prints each call. The environment has the sensor's NAME
 * and PID, and for any setter its quirk: "null", "dummy" (it fails), "ignores" (it does nothing,
 * and succeeds), "echoes" (it returns its value), or a number at which it clamps. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "app.h"
#include "board.h"
#include "esp_camera.h"
#include "peripherals.h"

app_camera_check app_camera;
static sensor_t sensor = {.status = {.aec_value = 300, .agc_gain = 2}}; /* as automatic left it */

static bool has(const char *name, const char *quirk) {
    return getenv(name) && !strcmp(getenv(name), quirk);
}

static int set(const char *name, int value) {
    printf("%s=%d\n", name, value);
    if (has(name, "dummy")) return -1;
    if (has(name, "ignores")) return 0;
    int most = getenv(name) ? atoi(getenv(name)) : 0;
    if (most && value > most) value = most;
    if (!strcmp(name, "aec_value")) sensor.status.aec_value = value;
    if (!strcmp(name, "agc_gain")) sensor.status.agc_gain = value;
    if (!strcmp(name, "ae_level")) sensor.status.ae_level = value;
    return has(name, "echoes") ? value : 0;
}

#define SETTERS(X) \
    X(whitebal) X(awb_gain) X(wb_mode) X(ae_level) X(exposure_ctrl) X(aec_value) X(gain_ctrl) \
    X(agc_gain) X(vflip) X(hmirror)
#define DEFINE(name) \
    static int set_##name(sensor_t *s, int value) { return s == &sensor ? set(#name, value) : -1; }
#define INSTALL(name) sensor.set_##name = has(#name, "null") ? NULL : set_##name;

SETTERS(DEFINE)

esp_err_t esp_camera_init(const camera_config_t *config) {
    printf("clock=%d\n", config->xclk_freq_hz / 1000000);
    if (!getenv("PID")) return 0x106;
    sensor.id.PID = atoi(getenv("PID"));
    SETTERS(INSTALL)
    return ESP_OK;
}

const char *esp_err_to_name(esp_err_t error) {
    return error == 0x106 ? "ESP_ERR_NOT_SUPPORTED" : "ERROR";
}

sensor_t *esp_camera_sensor_get(void) { return getenv("PID") ? &sensor : NULL; }

camera_sensor_info_t *esp_camera_sensor_get_info(sensor_id_t *id) {
    static camera_sensor_info_t info;
    info.name = getenv("NAME");
    return id->PID ? &info : NULL;
}

camera_fb_t *esp_camera_fb_get(void) {
    static uint8_t pixels[2 * 4 * 4];
    static camera_fb_t picture = {pixels, sizeof pixels, 4};
    return &picture;
}

void esp_camera_fb_return(camera_fb_t *picture) { (void)picture; }

int main(void) {
    uint8_t rgb[2 * 2 * 3];
    camera_start();
    if (board_capture(rgb, 2)) puts("picture");
    puts(app_camera.description);
    return 0;
}
