#include "image.h"

#include "integer.h"

#define FRACTION 8 /* bits that a colour keeps until it is averaged */
#define FULL (NCA_TOP << FRACTION)

static inline int32_t colour(const nca_header *header, const uint8_t *rgb, int channel) {
    const int32_t *mix = header->mix[channel];
    const int16_t *curve = header->curve;
    int32_t sum = mix[0] * curve[rgb[0]] + mix[1] * curve[rgb[1]] + mix[2] * curve[rgb[2]] + mix[3];
    return nca_clip(sum >> 10, -FULL, FULL);
}

static inline int32_t relative(int32_t value, int32_t middle) {
    return nca_clip(2 * (value - middle), -FULL, FULL);
}

void nca_measure_image(nca_run *run) {
    const nca_header *header = run->model->header;
    int32_t size = run->model->size, from = header->margin, to = size - from;
    for (int channel = 0; channel < 3; channel++) {
        uint32_t sum = 0;
        for (int32_t y = from; y < to && header->fixed == 6; y++)
            for (int32_t x = from; x < to; x++)
                sum += colour(header, run->frame + 3 * (y * size + x), channel) + FULL;
        run->middle[channel] = (int32_t)nca_quotient(sum, (to - from) * (to - from)) - FULL;
    }
}

/* One colour channel of the cell that covers 2^halvings pixels a side, from `corner` on. */
static inline void place(const nca_run *run, const uint8_t *corner, int32_t halvings, int channel,
                         int8_t *lanes) {
    const nca_header *header = run->model->header;
    int32_t shift = FRACTION + 2 * halvings, plain = 1 << (shift - 1), against = plain;
    for (int32_t y = 0; y < 1 << halvings; y++)
        for (int32_t x = 0; x < 1 << halvings; x++) {
            int32_t value = colour(header, corner + 3 * (y * run->model->size + x), channel);
            plain += value;
            against += relative(value, run->middle[channel]);
        }
    lanes[channel] = plain >> shift;
    if (header->fixed == 6) lanes[3 + channel] = against >> shift;
}

void nca_place_image(const nca_run *run) {
    const nca_model *model = run->model;
    const nca_level *level = &model->level[run->level];
    int32_t halvings = model->header->levels - 1 - run->level;
    int8_t *lanes = run->state + level->channels - model->header->fixed;
    for (int32_t y = 0; y < level->size; y++)
        for (int32_t x = 0; x < level->size; x++, lanes += level->stride)
            for (int channel = 0; channel < 3; channel++)
                place(run, run->frame + 3 * ((y * model->size + x) << halvings), halvings, channel,
                      lanes);
}
