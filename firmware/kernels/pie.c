/* ESP32-S3: sets up the work of pie_cell.S. */
#include "integer.h"
#include "nca.h"
#include "pie_plan.h"

void nca_pie_cells(void *plan);
void nca_pie_copy(int8_t *to, const int8_t *from, int32_t bytes);
extern const uint32_t nca_pie_products[NCA_MAX_HIDDEN / NCA_LANES];

_Static_assert(NCA_MAX_HIDDEN == 256, "pie_cell.S has products for 256 units");

static void put(void *plan, int offset, uintptr_t value) {
    ((uint32_t *)plan)[offset / 4] = value;
}

static uint32_t scratch_bytes(const nca_level *level) {
    int32_t groups = level->banks.groups + level->hidden.groups + level->update.groups;
    return PLAN_BYTES + level->hidden.rows + level->update.rows + groups * BIAS_BYTES + BIAS_END;
}

/* QACC is two halves of eight 20-bit lanes. Each half loads from 32 aligned bytes. */
static void pack_half(const int32_t *bias, uint32_t *to) {
    uint32_t lane[8];
    _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++) lane[i] = bias[i] & 0xFFFFF;
    to[0] = lane[0] | lane[1] << 20;
    to[1] = lane[1] >> 12 | lane[2] << 8 | lane[3] << 28;
    to[2] = lane[3] >> 4 | lane[4] << 16;
    to[3] = lane[4] >> 16 | lane[5] << 4 | lane[6] << 24;
    to[4] = lane[6] >> 8 | lane[7] << 12;
}

static uint8_t *pack_biases(const nca_layer *layer, uint8_t *to) {
    const int32_t *bias = layer->bias;
    for (int32_t group = 0; group < layer->groups; group++, bias += NCA_LANES, to += BIAS_BYTES) {
        pack_half(bias, (uint32_t *)to);
        pack_half(bias + NCA_LANES / 2, (uint32_t *)(to + BIAS_BYTES / 2));
        put(to, BIAS_SHIFT, layer->shift[group]);
        put(to, BIAS_SHIFT_IF_LATER, group ? layer->shift[group] : -1);
    }
    return to;
}

static void prepare(const nca_level *level, void *plan) {
    uint8_t *bytes = plan, *seen = bytes + PLAN_BYTES, *units = seen + level->hidden.rows;
    uint8_t *biases = units + level->update.rows;
    uint8_t *end = pack_biases(&level->banks, biases);
    end = pack_biases(&level->hidden, end);
    end = pack_biases(&level->update, end);
    put(end, BIAS_SHIFT_IF_LATER, -1);
    put(plan, PLAN_SEEN, (uintptr_t)seen);
    put(plan, PLAN_UNITS, (uintptr_t)units);
    put(plan, PLAN_BIASES, (uintptr_t)biases);
    put(plan, PLAN_BANKS, (uintptr_t)level->banks.weights);
    put(plan, PLAN_HIDDEN, (uintptr_t)level->hidden.weights);
    put(plan, PLAN_UPDATE, (uintptr_t)level->update.weights);
    put(plan, PLAN_PRODUCTS, nca_pie_products[level->hidden.groups - 1]);
    put(plan, PLAN_STRIDE, level->stride);
    put(plan, PLAN_DITHER_BITS, level->dither_bits);
    bytes[PLAN_ONE] = 1;
    for (int lane = 0; lane < NCA_LANES; lane++) {
        bytes[PLAN_FLOOR + lane] = (uint8_t)-NCA_TOP;
        bytes[PLAN_WHOLE + lane] = 1 << level->dither_bits;
    }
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
