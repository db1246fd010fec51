#include "nca.h"

#define BIT(x) ((x) >> 1 ^ (x) % 2 * 0xEDB88320u)
#define NIBBLE(x) BIT(BIT(BIT(BIT(x))))
#define FOUR(x) NIBBLE(x), NIBBLE(x + 1), NIBBLE(x + 2), NIBBLE(x + 3)

static const uint32_t TABLE[16] = {FOUR(0), FOUR(4), FOUR(8), FOUR(12)};

uint32_t nca_crc32(uint32_t crc, const void *data, uint32_t bytes) {
    const uint8_t *byte = data;
    crc = ~crc;
    while (bytes--) {
        crc ^= *byte++;
        crc = crc >> 4 ^ TABLE[crc & 15];
        crc = crc >> 4 ^ TABLE[crc & 15];
    }
    return ~crc;
}
