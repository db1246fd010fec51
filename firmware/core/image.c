/* From a frame's pixels to the image lanes of a state. */
#include "image.h"

#include "integer.h"

#define FRACTION 8 /* bits that a colour keeps until it is averaged */
#define FULL (NCA_TOP << FRACTION)
#define EACH(i) _Pragma("GCC unroll 3") for (int i = 0; i < NCA_IMAGE; i++)

static inline int32_t saturate(int32_t x) { /* one test for the usual case */
    return (uint32_t)x + FULL <= 2 * FULL ? x : x < 0 ? -FULL : FULL;
}

/* Add the colours of `count` pixels to `sum`. Inlined, it would run out of registers. */
static void __attribute__((noinline))
add_pixels(const nca_header *header, const uint8_t *rgb, int32_t count, int32_t *restrict sum) {
    const int16_t *curve = header->curve;
    for (const uint8_t *end = rgb + 3 * count; rgb < end; rgb += 3) {
        int32_t r = curve[rgb[0]], g = curve[rgb[1]], b = curve[rgb[2]];
        EACH(i) {
            const int32_t *mix = header->mix[i];
            sum[i] += saturate((mix[0] * r + mix[1] * g + mix[2] * b + mix[3]) >> 10);
        }
    }
}

void nca_place_image(const nca_run *run) {
    const nca_header *header = run->model->header;
    const nca_level *level = &run->model->level[run->level];
    int32_t size = run->model->size, halvings = header->levels - 1 - run->level;
    int32_t side = 1 << halvings, shift = FRACTION + 2 * halvings, half = 1 << (shift - 1);
    int8_t *lanes = run->state + level->channels - NCA_IMAGE;
    for (int32_t y = 0; y < size; y += side)
        for (int32_t x = 0; x < size; x += side, lanes += level->stride) {
            int32_t sum[NCA_IMAGE] = {half, half, half};
            for (int32_t row = y; row < y + side; row++)
                add_pixels(header, run->frame + 3 * (row * size + x), side, sum);
            EACH(i) lanes[i] = sum[i] >> shift;
        }
}
