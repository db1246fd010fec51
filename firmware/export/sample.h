/* For the example: a synthetic frame, and the CRC-32 of the map that capsulelib got from it. */
#include <stdint.h>

#define SAMPLE_CRC ${crc}u

static const uint8_t sample_frame[] = $frame;
