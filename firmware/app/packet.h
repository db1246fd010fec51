/* A packet is a body and its CRC-32 between two zeros, each zero within replaced by COBS. */
#ifndef PACKET_H
#define PACKET_H

#include "nca.h"

NCA_BEGIN_C

#define PACKET_BODY 240 /* so that no packet reaches 255 bytes */

/* If this byte ends an intact packet, the length of its body, else 0. */
uint32_t packet_take(uint8_t byte, const uint8_t **body);

void packet_send(const uint8_t *body, uint32_t length);

NCA_END_C

#endif
