/* ESP32-S3: sets up the work of pie_cell.S. */
#include "integer.h"
#include "nca.h"
#include "pie_plan.h"

void nca_pie_cells(void *plan);
void nca_pie_copy(int8_t *to, const int8_t *from, int32_t bytes);

static void put(void *plan, int offset, uintptr_t value) {
    ((uint32_t *)plan)[offset / 4] = value;
}

static uint32_t scratch_bytes(const nca_level *level) {
    int32_t groups = level->banks.groups + level->hidden.groups + level->update.groups;
    return PLAN_BYTES + level->hidden.rows + level->update.rows + groups * BIAS_BYTES;
}

/* QACC is two halves of eight 20-bit lanes. Each half loads from 32 aligned bytes. */
static uint8_t *pack_biases(const nca_layer *layer, uint8_t *to) {
    const int32_t *bias = layer->bias;
    for (int32_t group = 0; group < layer->groups; group++, to += BIAS_BYTES) {
        for (int pair = 0; pair < NCA_LANES / 2; pair++, bias += 2) {
            uint8_t *five = to + pair / 4 * 32 + pair % 4 * 5;
            uint32_t even = bias[0], odd = bias[1];
            five[0] = even, five[1] = even >> 8, five[2] = (even >> 16 & 15) | odd << 4;
            five[3] = odd >> 4, five[4] = odd >> 12;
        }
        to[BIAS_SHIFT] = layer->shift[group];
    }
    return to;
}

static void prepare(const nca_level *level, void *plan) {
    uint8_t *bytes = plan, *seen = bytes + PLAN_BYTES, *units = seen + level->hidden.rows;
    uint8_t *biases = units + level->update.rows;
    pack_biases(&level->update, pack_biases(&level->hidden, pack_biases(&level->banks, biases)));
    put(plan, PLAN_SEEN, (uintptr_t)seen);
    put(plan, PLAN_UNITS, (uintptr_t)units);
    put(plan, PLAN_BIASES, (uintptr_t)biases);
    put(plan, PLAN_BANKS, (uintptr_t)level->banks.weights);
    put(plan, PLAN_HIDDEN, (uintptr_t)level->hidden.weights);
    put(plan, PLAN_UPDATE, (uintptr_t)level->update.weights);
    put(plan, PLAN_STRIDE, level->stride);
    put(plan, PLAN_FREE, level->update.groups * NCA_LANES);
    put(plan, PLAN_DITHER_BITS, level->dither_bits);
    bytes[PLAN_FLOOR] = (uint8_t)-NCA_TOP;
    bytes[PLAN_ONE] = 1;
    bytes[PLAN_WHOLE] = 1 << level->dither_bits;
}

static void update(const nca_level *level, void *plan, const nca_row *row) {
    if (!row->count) return;
    int32_t across = 2 * level->stride; /* from a row's first tap to its last */
    put(plan, PLAN_ABOVE, (uintptr_t)row->old[0]);
    put(plan, PLAN_HERE, (uintptr_t)(row->old[1] + level->stride));
    put(plan, PLAN_TO_HERE, row->old[1] - row->old[0] - across);
    put(plan, PLAN_TO_BELOW, row->old[2] - row->old[1] - across);
    put(plan, PLAN_TO_ABOVE, row->old[0] - row->old[2] - across + NCA_LANES);
    put(plan, PLAN_OUT, (uintptr_t)row->out);
    put(plan, PLAN_COLUMNS, (uintptr_t)row->columns);
    put(plan, PLAN_COLUMNS_END, (uintptr_t)(row->columns + row->count));
    put(plan, PLAN_DITHER, (uintptr_t)row->dither);
    nca_pie_cells(plan);
}

const nca_kernels nca_pie = {"pie", scratch_bytes, prepare, update, nca_pie_copy};
