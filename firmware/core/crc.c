#include "nca.h"

uint32_t nca_crc32(uint32_t crc, const void *data, uint32_t bytes) {
    const uint8_t *byte = data;
    crc = ~crc;
    while (bytes--) {
        crc ^= *byte++;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xEDB88320u & -(crc & 1));
    }
    return ~crc;
}
