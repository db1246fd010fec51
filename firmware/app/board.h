/* All that the application asks of a board. Each folder in boards/ provides it. */
#ifndef BOARD_H
#define BOARD_H

#include "nca.h"

NCA_BEGIN_C

#define BOARD_WAIT_MS 20

/* The next byte from the host, or -1 if none comes in BOARD_WAIT_MS. */
int board_read(void);

/* Sends at once, newline or not. Gives up if no host listens. */
void board_write(const uint8_t *bytes, uint32_t count);

/* The core's cycle counter, which wraps, and its speed. Both are 0 under an emulator. */
uint32_t board_cycles(void);
uint32_t board_mhz(void);

/* Fills rgb, (size, size, 3). False if there is no camera. */
bool board_capture(uint8_t *rgb, uint32_t size);

/* Shows rgb with the positive cells of map, (size, size), marked, if there is a display. */
void board_show(const uint8_t *rgb, const int8_t *map, uint32_t size);

NCA_END_C

#endif
