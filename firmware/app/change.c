/* How much the view has changed. capsulelib/data/change.py computes the same. */
#include "app.h"

#define GRID 4
#define LEVELS 16

void app_layout(uint8_t layout[APP_LAYOUT]) {
    uint32_t cell = app_size / GRID, level = cell * cell * (256 / LEVELS);
    for (uint32_t row = 0; row < GRID; row++)
        for (uint32_t column = 0; column < GRID; column++)
            for (uint32_t colour = 0; colour < 3; colour++, layout++) {
                const uint8_t *line = app_frame + 3 * cell * (row * app_size + column) + colour;
                uint32_t sum = 0;
                for (uint32_t y = 0; y < cell; y++, line += 3 * app_size)
                    for (uint32_t x = 0; x < cell; x++) sum += line[3 * x];
                *layout = 0;
                for (uint32_t i = 1; i < LEVELS; i++) *layout += sum >= i * level; /* no division */
            }
}

uint32_t app_difference(const uint8_t one[APP_LAYOUT], const uint8_t other[APP_LAYOUT]) {
    uint32_t sum = 0;
    for (uint32_t i = 0; i < APP_LAYOUT; i++)
        sum += one[i] > other[i] ? one[i] - other[i] : other[i] - one[i];
    return sum;
}
