#include "pixels.h"

void pixels_shrink(const uint8_t *picture, uint32_t side, uint8_t *rgb, uint32_t size) {
    for (uint32_t cell = 0; cell < size * size; cell++) {
        uint32_t row = cell / size, column = cell % size, red = 0, green = 0, blue = 0, n = 0;
        /* Every pixel that the cell touches, so there is one even if size is the larger. */
        for (uint32_t y = row * side / size; y * size < (row + 1) * side; y++)
            for (uint32_t x = column * side / size; x * size < (column + 1) * side; x++, n++) {
                const uint8_t *bytes = picture + 2 * (y * side + x);
                uint32_t pixel = bytes[0] << 8 | bytes[1];
                red += pixel >> 11;
                green += pixel >> 5 & 63;
                blue += pixel & 31;
            }
        *rgb++ = red * 255 / (31 * n);
        *rgb++ = green * 255 / (63 * n);
        *rgb++ = blue * 255 / (31 * n);
    }
}

void pixels_overlay(const uint8_t *rgb, const int8_t *map, uint32_t size, uint32_t y,
                    uint8_t *row, uint32_t side) {
    for (uint32_t x = 0; x < side; x++) {
        uint32_t cell = y * size / side * size + x * size / side;
        uint32_t red = rgb[3 * cell], green = rgb[3 * cell + 1], blue = rgb[3 * cell + 2];
        if (map[cell] > 0) red /= 2, green = (green + 255) / 2, blue /= 2;
        uint32_t pixel = red >> 3 << 11 | green >> 2 << 5 | blue >> 3;
        *row++ = pixel >> 8;
        *row++ = pixel & 0xFF;
    }
}
