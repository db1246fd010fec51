/* A 240 x 240 ST7789 display on SPI. Written against ESP-IDF v5.5.5. */
#include "board.h"
#include "options.h"
#include "peripherals.h"

#if WITH_DISPLAY
#include "driver/gpio.h"
#include "driver/spi_master.h"
#include "esp_attr.h"
#include "esp_lcd_panel_commands.h"
#include "esp_lcd_panel_io.h"
#include "esp_lcd_panel_ops.h"
#include "esp_lcd_panel_vendor.h"
#include "pixels.h"

#define SIDE 240

static esp_lcd_panel_handle_t panel;
/* A row is sent while the next is drawn. Each transfer first waits for the one before it. */
static DMA_ATTR uint8_t rows[2][2 * SIDE];

void display_start(void) {
    const spi_bus_config_t bus = {
        .sclk_io_num = DISPLAY_SCL, .mosi_io_num = DISPLAY_SDA,
        .miso_io_num = -1, .quadwp_io_num = -1, .quadhd_io_num = -1,
        .max_transfer_sz = sizeof rows[0],
    };
    const esp_lcd_panel_io_spi_config_t wires = {
        .cs_gpio_num = DISPLAY_CS, .dc_gpio_num = DISPLAY_DC,
        .spi_mode = DISPLAY_SPI_MODE, .pclk_hz = 20000000, .trans_queue_depth = 2,
        .lcd_cmd_bits = 8, .lcd_param_bits = 8,
    };
    const esp_lcd_panel_dev_config_t device = {
        .reset_gpio_num = DISPLAY_RES,
        .rgb_ele_order = LCD_RGB_ELEMENT_ORDER_RGB,
        .data_endian = LCD_RGB_DATA_ENDIAN_BIG,
        .bits_per_pixel = 16,
    };
    esp_lcd_panel_io_handle_t io;
    ESP_ERROR_CHECK(spi_bus_initialize(SPI2_HOST, &bus, SPI_DMA_CH_AUTO));
    ESP_ERROR_CHECK(esp_lcd_new_panel_io_spi((esp_lcd_spi_bus_handle_t)SPI2_HOST, &wires, &io));
    ESP_ERROR_CHECK(esp_lcd_new_panel_st7789(io, &device, &panel));
    /* A first transfer raises the clock. After the reset, that edge could count as a bit. */
    ESP_ERROR_CHECK(esp_lcd_panel_io_tx_param(io, LCD_CMD_NOP, NULL, 0));
    ESP_ERROR_CHECK(esp_lcd_panel_reset(panel));
    ESP_ERROR_CHECK(esp_lcd_panel_init(panel));
    ESP_ERROR_CHECK(esp_lcd_panel_invert_color(panel, true)); /* for IPS panels */
    ESP_ERROR_CHECK(esp_lcd_panel_disp_on_off(panel, true));
#if DISPLAY_BLK >= 0
    const gpio_config_t backlight = {.pin_bit_mask = 1ULL << DISPLAY_BLK, .mode = GPIO_MODE_OUTPUT};
    ESP_ERROR_CHECK(gpio_config(&backlight));
    ESP_ERROR_CHECK(gpio_set_level(DISPLAY_BLK, DISPLAY_BLK_ON));
#endif
}

void board_show(const uint8_t *rgb, const int8_t *map, uint32_t size) {
    for (int y = 0; y < SIDE; y++) {
        pixels_overlay(rgb, map, size, y, rows[y % 2], SIDE);
        ESP_ERROR_CHECK(esp_lcd_panel_draw_bitmap(panel, 0, y, SIDE, y + 1, rows[y % 2]));
    }
}
#else
void display_start(void) {}

void board_show(const uint8_t *rgb, const int8_t *map, uint32_t size) {
    (void)rgb, (void)map, (void)size;
}
#endif
