/* A board under qemu-xtensa: stdin and stdout are its serial line. It has no clock. */
#include "board.h"

#include "app.h"
#include "system.h"

#define POLL 16 /* Linux's number for it on Xtensa */

static void leave(void) { system_call(SYS_EXIT, 0, 0, 0, 0); }

int board_read(void) {
    struct {
        int32_t file;
        int16_t wanted, seen;
    } poll = {0, 1 /* POLLIN */, 0};
    uint8_t byte;
    if (system_call(POLL, (uintptr_t)&poll, 1, BOARD_WAIT_MS, 0) == 0) return -1;
    if (system_call(SYS_READ, 0, (uintptr_t)&byte, 1, 0) != 1) leave(); /* the host is gone */
    return byte;
}

void board_write(const uint8_t *bytes, uint32_t count) {
    system_call(SYS_WRITE, 1, (uintptr_t)bytes, count, 0);
}

uint32_t board_cycles(void) { return 0; }

uint32_t board_mhz(void) { return 0; }

bool board_capture(uint8_t *rgb, uint32_t size) {
    (void)rgb, (void)size;
    return false;
}

void board_show(const uint8_t *rgb, const int8_t *map, uint32_t size) {
    (void)rgb, (void)map, (void)size;
}

int main(void) { app_run(false); }
