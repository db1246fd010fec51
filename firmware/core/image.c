/* From a frame's pixels to the image lanes of a state. */
#include "image.h"

#include "integer.h"

#define FRACTION 8 /* bits that a colour keeps until it is averaged */
#define FULL (NCA_TOP << FRACTION)
#define EACH(i) _Pragma("GCC unroll 3") for (int i = 0; i < NCA_IMAGE; i++)

#ifdef __XTENSA__ /* Have it computed here. Else gcc defers sums, and runs out of registers. */
#define SETTLE(x) __asm__ volatile("" : "+r"(x))
#else
#define SETTLE(x)
#endif

typedef struct {
    nca_word hue, brightness; /* the latter with half of its bias */
} products;

_Static_assert(sizeof(products[256]) <= NCA_IMAGE_TABLE_BYTES, "the table must fit in the rows");

typedef struct {
    int32_t mix[NCA_IMAGE][4];
    const int16_t *curve;
} encoder;

/* Colours are kept FULL too high, from 0 to 2 × FULL, so that one unsigned test finds both ends. */
NCA_INLINE void start(encoder *e, const nca_header *header) {
    e->curve = header->curve;
    EACH(i) for (int k = 0; k < 4; k++) e->mix[i][k] = header->mix[i][k] + (k == 3) * (FULL << 10);
}

/* Log colour is r - g and g - b, times one weight, and r + g, times another. The last never
 * saturates. A table of the curve times both weights then takes the place of a pixel's nine
 * products. False for any other colours. */
static bool tabulate(const nca_header *header, products table[256]) {
    encoder e;
    start(&e, header);
    int32_t hue = e.mix[0][0], brightness = e.mix[2][0], bias = e.mix[2][3];
    if (e.mix[0][1] != -hue || e.mix[0][2] != 0) return false;
    if (e.mix[1][0] != 0 || e.mix[1][1] != hue || e.mix[1][2] != -hue) return false;
    if (e.mix[2][1] != brightness || e.mix[2][2] != 0 || bias % 2) return false;
    for (int value = 0; value < 256; value++) {
        table[value].hue = hue * e.curve[value];
        table[value].brightness = brightness * e.curve[value] + bias / 2;
        if ((uint32_t)table[value].brightness > FULL << 10) return false;
    }
    return true;
}

NCA_INLINE void add_colour(int32_t *sum, int32_t mixed) {
    int32_t colour = mixed >> 10;
    if (__builtin_expect((uint32_t)colour > 2 * FULL, 0)) colour = colour < 0 ? 0 : 2 * FULL;
    SETTLE(colour);
    *sum += colour;
    SETTLE(*sum);
}

/* Add a pixel's three colours to `sum`. `table` is that of `tabulate`, or null. */
NCA_INLINE void add_pixel(const encoder *e, const products *table, const uint8_t *rgb,
                          int32_t *sum) {
    if (table) {
        const products *r = &table[rgb[0]], *g = &table[rgb[1]];
        sum[2] += (r->brightness + g->brightness) >> 10;
        SETTLE(sum[2]);
        add_colour(&sum[0], r->hue - g->hue + e->mix[0][3]);
        add_colour(&sum[1], g->hue - table[rgb[2]].hue + e->mix[1][3]);
        return;
    }
    int32_t r = e->curve[rgb[0]], g = e->curve[rgb[1]], b = e->curve[rgb[2]];
    EACH(i) {
        const int32_t *mix = e->mix[i];
        add_colour(&sum[i], mix[0] * r + mix[1] * g + mix[2] * b + mix[3]);
    }
}

/* Each coarse level has the colours' sums over its cells. They lie where only the last level's
 * state reaches, the finest first. This is where those of `level` end. */
static uint32_t end_of_sums(const nca_model *model, int32_t level) {
    const nca_level *v = &model->level[model->header->levels - 2];
    uint32_t bytes = v->size * v->size * v->stride;
    for (int32_t i = model->header->levels - 2; i >= level; i--)
        bytes += model->level[i].size * model->level[i].size * NCA_IMAGE * sizeof(nca_word);
    return bytes;
}

uint32_t nca_image_bytes(const nca_model *model) {
    return model->header->levels < 2 ? 0 : end_of_sums(model, 0);
}

static nca_word *sums(const nca_run *run, int32_t level) {
    return (nca_word *)(run->state + end_of_sums(run->model, level + 1));
}

NCA_INLINE void sum_pixels_with(const nca_run *run, const products *table, nca_word *to) {
    encoder e;
    start(&e, run->model->header);
    int32_t size = run->model->size, pitch = 3 * size;
    const uint8_t *rgb = run->frame;
    for (int32_t y = 0; y < size; y += 2, rgb += pitch)
        for (const uint8_t *end = rgb + pitch; rgb < end; rgb += 6) {
            int32_t sum[NCA_IMAGE] = {0, 0, 0};
            if (table) {
                add_pixel(&e, table, rgb, sum);
                add_pixel(&e, table, rgb + 3, sum);
                add_pixel(&e, table, rgb + pitch, sum);
                add_pixel(&e, table, rgb + pitch + 3, sum);
            } else { /* a loop, since code takes RAM from the models */
                for (int i = 0; i < 4; i++) add_pixel(&e, 0, rgb + i / 2 * pitch + i % 2 * 3, sum);
            }
            EACH(i) *to++ = sum[i];
        }
}

/* The sums of 2 x 2 pixels. The loop is compiled twice, so that it need not test `table`. */
NCA_APART void sum_pixels(const nca_run *run, const products *table, nca_word *to) {
    if (table)
        sum_pixels_with(run, table, to);
    else
        sum_pixels_with(run, 0, to);
}

/* The sums of a grid of `size`, from those of one twice as fine. */
NCA_APART void sum_cells(const nca_word *from, int32_t size, nca_word *to) {
    for (int32_t y = 0; y < size; y++) {
        const nca_word *below = from + 2 * size * NCA_IMAGE;
        for (int32_t x = 0; x < size; x++, from += 2 * NCA_IMAGE, below += 2 * NCA_IMAGE)
            EACH(i) *to++ = from[i] + from[NCA_IMAGE + i] + below[i] + below[NCA_IMAGE + i];
        from = below;
    }
}

static void sum_all_levels(const nca_run *run, const products *table) {
    int32_t level = run->model->header->levels - 2;
    sum_pixels(run, table, sums(run, level));
    while (level--)
        sum_cells(sums(run, level + 1), run->model->level[level].size, sums(run, level));
}

/* The mean of 4^halvings pixels, rounded, from their sum. */
NCA_INLINE void put_mean(int8_t *lanes, const nca_word *sum, int32_t halvings) {
    int32_t shift = FRACTION + 2 * halvings;
    int32_t offset = (1 << (shift - 1)) - (NCA_TOP << shift);
    EACH(i) lanes[i] = (sum[i] + offset) >> shift;
}

NCA_INLINE void place_pixels_with(const nca_run *run, const products *table, int8_t *lanes,
                                  int32_t stride) {
    encoder e;
    start(&e, run->model->header);
    const uint8_t *rgb = run->frame, *end = rgb + 3 * run->model->size * run->model->size;
    for (; rgb < end; rgb += 3, lanes += stride) {
        int32_t sum[NCA_IMAGE] = {0, 0, 0};
        add_pixel(&e, table, rgb, sum);
        put_mean(lanes, sum, 0);
    }
}

NCA_APART void place_pixels(const nca_run *run, const products *table, int8_t *lanes,
                            int32_t stride) {
    if (table)
        place_pixels_with(run, table, lanes, stride);
    else
        place_pixels_with(run, 0, lanes, stride);
}

/* Only the first and the last level read the pixels. */
static void read_pixels(const nca_run *run, int32_t halvings, int8_t *lanes, int32_t stride) {
    products *table = (products *)run->rows;
    if (!tabulate(run->model->header, table)) table = 0;
    if (halvings)
        sum_all_levels(run, table);
    else
        place_pixels(run, table, lanes, stride);
}

void nca_place_image(const nca_run *run) {
    const nca_level *level = &run->model->level[run->level];
    int32_t halvings = run->model->header->levels - 1 - run->level, stride = level->stride;
    int8_t *lanes = run->state + level->channels - NCA_IMAGE;
    if (!run->level || !halvings) read_pixels(run, halvings, lanes, stride);
    if (!halvings) return;
    const nca_word *sum = sums(run, run->level), *end = sum + level->size * level->size * NCA_IMAGE;
    for (; sum < end; sum += NCA_IMAGE, lanes += stride) put_mean(lanes, sum, halvings);
}
