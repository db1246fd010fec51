#include "packet.h"

#include "board.h"
#include "nca.h"

#define STUFFED (1 + PACKET_BODY + 4)
#define RESIDUE 0x2144DF1Cu /* the CRC-32 of any bytes followed by their own */

/* A packet is short, so COBS is a chain: the first byte and each zero give the way to the next. */
uint32_t packet_take(uint8_t byte, const uint8_t **body) {
    static uint8_t bytes[STUFFED];
    static uint32_t count;
    if (byte) {
        if (count < STUFFED) bytes[count] = byte;
        if (count <= STUFFED) count++;
        return 0;
    }
    uint32_t length = count, at = 0;
    count = 0;
    if (length <= 5 || length > STUFFED) return 0;
    while (at < length) {
        uint32_t distance = bytes[at];
        bytes[at] = 0;
        at += distance;
    }
    *body = bytes + 1;
    return at == length && nca_crc32(0, *body, length - 1) == RESIDUE ? length - 5 : 0;
}

void packet_send(const uint8_t *body, uint32_t length) {
    uint8_t bytes[STUFFED + 2];
    uint32_t crc = nca_crc32(0, body, length), link = 1, at = 2;
    for (uint32_t i = 0; i < length + 4; i++, at++) {
        bytes[at] = i < length ? body[i] : (uint8_t)(crc >> 8 * (i - length));
        if (!bytes[at]) bytes[link] = at - link, link = at;
    }
    bytes[link] = at - link;
    bytes[0] = bytes[at] = 0;
    board_write(bytes, at + 1);
}
