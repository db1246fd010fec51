/* The ESP32-S3 under ESP-IDF. Written against v5.5.5. */
#include "board.h"

#include <stdio.h>

#include "app.h"
#include "driver/usb_serial_jtag.h"
#include "esp_cpu.h"
#include "esp_err.h"
#include "esp_rom_sys.h"
#include "esp_system.h"
#include "freertos/FreeRTOS.h"
#include "peripherals.h"

#define WAIT pdMS_TO_TICKS(BOARD_WAIT_MS)

int board_read(void) {
    uint8_t byte;
    return usb_serial_jtag_read_bytes(&byte, 1, WAIT) == 1 ? byte : -1;
}

/* Through the driver: stdout would hold bytes back until a newline, and rewrite line ends. */
void board_write(const uint8_t *bytes, uint32_t count) {
    /* With no USB host, as under `idf.py qemu`, text goes to the UART too. Packets start with 0. */
    if (bytes[0] && !usb_serial_jtag_is_connected()) fwrite(bytes, 1, count, stdout);
    usb_serial_jtag_write_bytes(bytes, count, WAIT);
    usb_serial_jtag_wait_tx_done(WAIT);
}

/* Each core has its own counter, and the main task is pinned to one. */
uint32_t board_cycles(void) { return esp_cpu_get_cycle_count(); }

uint32_t board_mhz(void) { return esp_rom_get_cpu_ticks_per_us(); }

void app_main(void) {
    usb_serial_jtag_driver_config_t usb = {.tx_buffer_size = 1024, .rx_buffer_size = 1024};
    ESP_ERROR_CHECK(usb_serial_jtag_driver_install(&usb));
    camera_start();
    display_start();
    app_run(esp_reset_reason() == ESP_RST_PANIC);
}
