#include "image.h"

#include "integer.h"

#define FRACTION 8 /* bits that a colour keeps until it is averaged */
#define FULL (NCA_TOP << FRACTION)
#define EACH(i) _Pragma("GCC unroll 3") for (int i = 0; i < 3; i++)

static inline int32_t saturate(int32_t x) { /* one test for the usual case */
    return (uint32_t)x + FULL <= 2 * FULL ? x : x < 0 ? -FULL : FULL;
}

/* The three colour channels of a pixel. */
static inline void encode(const nca_header *header, const uint8_t *rgb, int32_t *colour) {
    int32_t r = header->curve[rgb[0]], g = header->curve[rgb[1]], b = header->curve[rgb[2]];
    EACH(i) {
        const int32_t *mix = header->mix[i];
        colour[i] = saturate((mix[0] * r + mix[1] * g + mix[2] * b + mix[3]) >> 10);
    }
}

void nca_measure_image(nca_run *run) {
    const nca_header *header = run->model->header;
    int32_t size = run->model->size, from = header->margin, to = size - from, colour[3];
    uint32_t sum[3] = {0, 0, 0};
    for (int32_t y = from; y < to && header->fixed == 6; y++)
        for (int32_t x = from; x < to; x++) {
            encode(header, run->frame + 3 * (y * size + x), colour);
            EACH(i) sum[i] += colour[i] + FULL;
        }
    EACH(i) run->middle[i] = (int32_t)nca_quotient(sum[i], (to - from) * (to - from)) - FULL;
}

/* Add `count` pixels to the sums of a cell's image lanes. */
static void __attribute__((noinline))
add_pixels(const nca_run *run, const uint8_t *rgb, int32_t count, int32_t *restrict sum) {
    const nca_header *header = run->model->header;
    for (const uint8_t *end = rgb + 3 * count; rgb < end; rgb += 3) {
        int32_t colour[3];
        encode(header, rgb, colour);
        EACH(i) sum[i] += colour[i];
        if (header->fixed == 6) EACH(i) sum[3 + i] += saturate(2 * (colour[i] - run->middle[i]));
    }
}

void nca_place_image(const nca_run *run) {
    const nca_level *level = &run->model->level[run->level];
    int32_t size = run->model->size, fixed = run->model->header->fixed;
    int32_t halvings = run->model->header->levels - 1 - run->level, side = 1 << halvings;
    int32_t shift = FRACTION + 2 * halvings, half = 1 << (shift - 1);
    int8_t *lanes = run->state + level->channels - fixed;
    for (int32_t y = 0; y < size; y += side)
        for (int32_t x = 0; x < size; x += side, lanes += level->stride) {
            int32_t sum[6] = {half, half, half, half, half, half};
            for (int32_t row = y; row < y + side; row++)
                add_pixels(run, run->frame + 3 * (row * size + x), side, sum);
            EACH(i) lanes[i] = sum[i] >> shift;
            if (fixed == 6) EACH(i) lanes[3 + i] = sum[3 + i] >> shift;
        }
}
