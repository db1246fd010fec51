/* From a frame's pixels to the image lanes of a state. */
#include "image.h"

#include "integer.h"

#define FRACTION 8 /* bits that a colour keeps until it is averaged */
#define FULL (NCA_TOP << FRACTION)
#define EACH(i) _Pragma("GCC unroll 3") for (int i = 0; i < NCA_IMAGE; i++)

typedef int32_t __attribute__((may_alias)) word;

static inline int32_t saturate(int32_t x) { /* one test for the usual case */
    return (uint32_t)x + FULL <= 2 * FULL ? x : x < 0 ? -FULL : FULL;
}

/* One colour of one row of the frame. All three at once would run out of registers. */
static void __attribute__((noinline))
encode(const nca_run *run, int32_t y, int colour, word *restrict to) {
    const int16_t *curve = run->model->header->curve;
    const int32_t *mix = run->model->header->mix[colour], size = run->model->size;
    const uint8_t *rgb = run->frame + 3 * size * y;
    int32_t r = mix[0], g = mix[1], b = mix[2], bias = mix[3];
    for (const word *end = to + size; to < end; rgb += 3)
        *to++ = saturate((r * curve[rgb[0]] + g * curve[rgb[1]] + b * curve[rgb[2]] + bias) >> 10);
}

static const nca_level *next_to_last(const nca_model *model) {
    return &model->level[model->header->levels - 2];
}

uint32_t nca_image_bytes(const nca_model *model) {
    if (model->header->levels < 2) return 0;
    const nca_level *level = next_to_last(model);
    return level->size * level->size * (level->stride + NCA_IMAGE * sizeof(word));
}

/* Each colour's sums of 2 x 2 pixels. They lie where only the last level's state reaches. */
static word *blocks(const nca_run *run) {
    const nca_level *level = next_to_last(run->model);
    return (word *)(run->state + level->size * level->size * level->stride);
}

static void sum_blocks(const nca_run *run) {
    int32_t size = run->model->size;
    word *to = blocks(run), *upper = (word *)run->rows, *lower = upper + size;
    for (int32_t y = 0; y < size; y += 2) {
        EACH(i) {
            encode(run, y, i, upper);
            encode(run, y + 1, i, lower);
            for (int32_t x = 0; x < size; x += 2)
                to[x / 2 * NCA_IMAGE + i] = upper[x] + upper[x + 1] + lower[x] + lower[x + 1];
        }
        to += size / 2 * NCA_IMAGE;
    }
}

static void place_blocks(const nca_run *run, int8_t *lanes, int32_t stride, int32_t halvings) {
    int32_t size = run->model->size / 2, side = 1 << (halvings - 1);
    int32_t shift = FRACTION + 2 * halvings, half = 1 << (shift - 1);
    const word *all = blocks(run);
    for (int32_t y = 0; y < size; y += side)
        for (int32_t x = 0; x < size; x += side, lanes += stride) {
            int32_t sum[NCA_IMAGE] = {half, half, half};
            for (int32_t row = y; row < y + side; row++) {
                const word *from = all + NCA_IMAGE * (row * size + x);
                for (int32_t n = side; n; n--) EACH(i) sum[i] += *from++;
            }
            EACH(i) lanes[i] = sum[i] >> shift;
        }
}

static void place_pixels(const nca_run *run, int8_t *lanes, int32_t stride) {
    int32_t size = run->model->size;
    word *row = (word *)run->rows;
    for (int32_t y = 0; y < size; y++) {
        EACH(i) encode(run, y, i, row + i * size);
        for (int32_t x = 0; x < size; x++, lanes += stride)
            EACH(i) lanes[i] = (row[i * size + x] + (1 << (FRACTION - 1))) >> FRACTION;
    }
}

void nca_place_image(const nca_run *run) {
    const nca_level *level = &run->model->level[run->level];
    int32_t halvings = run->model->header->levels - 1 - run->level;
    int8_t *lanes = run->state + level->channels - NCA_IMAGE;
    if (halvings && !run->level) sum_blocks(run); /* once, for all coarse levels */
    if (halvings)
        place_blocks(run, lanes, level->stride, halvings);
    else
        place_pixels(run, lanes, level->stride);
}
