/* The ESP32-S3 with no SDK. Addresses and bits are those of ESP-IDF v5.5.5, soc/esp32s3.
   The core runs on the crystal, which needs no PLL and no change of voltage. */
#include "app.h"
#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

#define RTC_WDT_CONFIG REGISTER(0x60008098)
#define RTC_WDT_PROTECT REGISTER(0x600080B0)
#define SUPER_WDT_CONFIG REGISTER(0x600080B4)
#define SUPER_WDT_PROTECT REGISTER(0x600080B8)
#define TIMER_WDT_CONFIG REGISTER(0x6001F048)
#define TIMER_WDT_PROTECT REGISTER(0x6001F064)
#define WDT_KEY 0x50D83AA1u
#define SUPER_WDT_KEY 0x8F1D312Au
#define SUPER_WDT_AUTO_FEED (1u << 31)

#define PLL_CLOCK_CONFIG REGISTER(0x600C0010)
#define CLOCK_CONFIG REGISTER(0x600C0060)
#define CLOCK_DIVIDER 0x3FFu /* less one */
#define CRYSTAL_MHZ 40

#define USB_FIFO REGISTER(0x60038000)
#define USB_STATE REGISTER(0x60038004)
#define USB_FLUSH (1u << 0)
#define USB_CAN_WRITE (1u << 1)
#define USB_CAN_READ (1u << 2)

uint32_t board_cycles(void) {
    uint32_t count;
    __asm__ volatile("rsr %0, ccount" : "=r"(count));
    return count;
}

uint32_t board_mhz(void) {
    if ((CLOCK_CONFIG >> 10 & 3) == 1) return 80 * ((PLL_CLOCK_CONFIG & 3) + 1);
    uint32_t divider = (CLOCK_CONFIG & CLOCK_DIVIDER) + 1, mhz = CRYSTAL_MHZ;
    while (mhz * divider > CRYSTAL_MHZ) mhz--; /* this compiler cannot divide */
    return mhz;
}

static bool usb_wait(uint32_t state) {
    if (USB_STATE & state) return true;
    uint32_t start = board_cycles(), limit = BOARD_WAIT_MS * 1000 * board_mhz();
    while (board_cycles() - start < limit)
        if (USB_STATE & state) return true;
    return false;
}

int board_read(void) { return usb_wait(USB_CAN_READ) ? (int)(USB_FIFO & 0xFF) : -1; }

void board_write(const uint8_t *bytes, uint32_t count) {
    for (uint32_t i = 0; i < count && usb_wait(USB_CAN_WRITE); i++) USB_FIFO = bytes[i];
    /* A full FIFO leaves by itself, but the host holds it back until a shorter packet follows.
       So wait for room: the flush then sends the rest, or an empty packet. */
    usb_wait(USB_CAN_WRITE);
    USB_STATE = USB_FLUSH;
}

bool board_capture(uint8_t *rgb, uint32_t size) {
    (void)rgb, (void)size;
    return false;
}

void board_show(const uint8_t *rgb, const int8_t *map, uint32_t size) {
    (void)rgb, (void)map, (void)size;
}

/* Three watchdogs run after a boot from flash. One cannot be stopped, but feeds itself. */
static void calm_watchdogs(void) {
    RTC_WDT_PROTECT = WDT_KEY;
    RTC_WDT_CONFIG = 0;
    RTC_WDT_PROTECT = 0;
    TIMER_WDT_PROTECT = WDT_KEY;
    TIMER_WDT_CONFIG = 0;
    TIMER_WDT_PROTECT = 0;
    SUPER_WDT_PROTECT = SUPER_WDT_KEY;
    SUPER_WDT_CONFIG |= SUPER_WDT_AUTO_FEED;
    SUPER_WDT_PROTECT = 0;
}

void board_main(bool crashed) {
    calm_watchdogs();
    CLOCK_CONFIG &= ~CLOCK_DIVIDER; /* a boot from flash leaves the crystal's clock halved */
    app_run(crashed);
}
