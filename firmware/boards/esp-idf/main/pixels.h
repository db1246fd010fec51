/* Between a model's square and the RGB565 of camera and display, whose high byte comes first.
   Free of ESP-IDF, so that it is tested on a desktop. */
#ifndef PIXELS_H
#define PIXELS_H

#include <stdint.h>

/* picture, (side, side, 2), to rgb, (size, size, 3), by averaging boxes. */
void pixels_shrink(const uint8_t *picture, uint32_t side, uint8_t *rgb, uint32_t size);

/* Row y, (side, 2), of rgb enlarged, tinted green where map is positive. */
void pixels_overlay(const uint8_t *rgb, const int8_t *map, uint32_t size, uint32_t y,
                    uint8_t *row, uint32_t side);

#endif
