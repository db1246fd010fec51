/* From a frame's pixels to the image lanes of a state. */
#include "image.h"

#include "integer.h"

#define FRACTION 8 /* bits that a colour keeps until it is averaged */
#define FULL (NCA_TOP << FRACTION)
#define EACH(i) _Pragma("GCC unroll 3") for (int i = 0; i < NCA_IMAGE; i++)

typedef struct {
    int32_t mix[NCA_IMAGE][4];
    const int16_t *curve;
} encoder;

/* Colours are kept FULL too high, from 0 to 2 × FULL, so that one unsigned test finds both ends. */
static inline void start(encoder *e, const nca_header *header) {
    e->curve = header->curve;
    EACH(i) for (int k = 0; k < 4; k++) e->mix[i][k] = header->mix[i][k] + (k == 3) * (FULL << 10);
}

/* Add a pixel's three colours to `sum`. */
static inline void add_pixel(const encoder *e, const uint8_t *rgb, int32_t *sum) {
    int32_t r = e->curve[rgb[0]], g = e->curve[rgb[1]], b = e->curve[rgb[2]];
    EACH(i) {
        const int32_t *mix = e->mix[i];
        int32_t colour = (mix[0] * r + mix[1] * g + mix[2] * b + mix[3]) >> 10;
        if (__builtin_expect((uint32_t)colour > 2 * FULL, 0)) colour = colour < 0 ? 0 : 2 * FULL;
        sum[i] += colour;
    }
}

static const nca_level *next_to_last(const nca_model *model) {
    return &model->level[model->header->levels - 2];
}

uint32_t nca_image_bytes(const nca_model *model) {
    if (model->header->levels < 2) return 0;
    const nca_level *level = next_to_last(model);
    return level->size * level->size * (level->stride + NCA_IMAGE * sizeof(nca_word));
}

/* Each colour's sums of 2 x 2 pixels. They lie where only the last level's state reaches. */
static nca_word *blocks(const nca_run *run) {
    const nca_level *level = next_to_last(run->model);
    return (nca_word *)(run->state + level->size * level->size * level->stride);
}

static void __attribute__((noinline)) sum_blocks(const nca_run *run) {
    encoder e;
    start(&e, run->model->header);
    int32_t size = run->model->size, pitch = 3 * size;
    const uint8_t *rgb = run->frame;
    nca_word *to = blocks(run);
    for (int32_t y = 0; y < size; y += 2, rgb += pitch)
        for (const uint8_t *end = rgb + pitch; rgb < end; rgb += 6) {
            int32_t sum[NCA_IMAGE] = {0, 0, 0};
            add_pixel(&e, rgb, sum), add_pixel(&e, rgb + 3, sum);
            add_pixel(&e, rgb + pitch, sum), add_pixel(&e, rgb + pitch + 3, sum);
            EACH(i) *to++ = sum[i];
        }
}

/* The mean of 4^halvings pixels, rounded, from their sum. */
static inline void put_mean(int8_t *lanes, const int32_t *sum, int32_t halvings) {
    int32_t shift = FRACTION + 2 * halvings;
    EACH(i) lanes[i] = (((uint32_t)sum[i] + (1u << (shift - 1))) >> shift) - NCA_TOP;
}

static inline void place_blocks(const nca_run *run, int8_t *lanes, int32_t stride, int32_t halvings) {
    int32_t size = run->model->size / 2, side = 1 << (halvings - 1);
    const nca_word *all = blocks(run);
    for (int32_t y = 0; y < size; y += side)
        for (int32_t x = 0; x < size; x += side, lanes += stride) {
            int32_t sum[NCA_IMAGE] = {0, 0, 0};
            for (int32_t row = 0; row < side; row++) {
                const nca_word *from = all + NCA_IMAGE * ((y + row) * size + x);
                for (int32_t n = side; n; n--) EACH(i) sum[i] += *from++;
            }
            put_mean(lanes, sum, halvings);
        }
}

static void __attribute__((noinline)) place_pixels(const nca_run *run, int8_t *lanes, int32_t stride) {
    encoder e;
    start(&e, run->model->header);
    const uint8_t *rgb = run->frame, *end = rgb + 3 * run->model->size * run->model->size;
    for (; rgb < end; rgb += 3, lanes += stride) {
        int32_t sum[NCA_IMAGE] = {0, 0, 0};
        add_pixel(&e, rgb, sum);
        put_mean(lanes, sum, 0);
    }
}

void nca_place_image(const nca_run *run) {
    const nca_level *level = &run->model->level[run->level];
    int32_t halvings = run->model->header->levels - 1 - run->level;
    int8_t *lanes = run->state + level->channels - NCA_IMAGE;
    if (halvings && !run->level) sum_blocks(run); /* once, for all coarse levels */
    if (halvings == 1) /* with a constant, the inner loops compile to nothing */
        place_blocks(run, lanes, level->stride, 1);
    else if (halvings)
        place_blocks(run, lanes, level->stride, halvings);
    else
        place_pixels(run, lanes, level->stride);
}
