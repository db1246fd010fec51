/* Plain C, for any processor. */
#include "integer.h"
#include "nca.h"

/* Sums at a time: a loop for the compiler to vectorise, or as many as fit in registers. */
#if defined(__SSE2__) || defined(__ARM_NEON) || defined(__wasm_simd128__)
#define BLOCK 16
#define EACH(i) _Pragma("GCC unroll 1") for (int i = 0; i < BLOCK; i++)
#else
#define BLOCK 4
#define EACH(i) _Pragma("GCC unroll 4") for (int i = 0; i < BLOCK; i++)
#endif

static const int8_t *weights_of(const nca_layer *layer, uint32_t output) {
    return layer->weights + output / NCA_LANES * layer->rows * NCA_LANES + output % NCA_LANES;
}

static void perceive(const nca_level *level, const nca_row *row, int32_t column, int8_t *seen) {
    const nca_layer *banks = &level->banks;
    int32_t stride = level->stride;
    nca_copy(seen, row->old[1] + (column + 1) * stride, stride);
    for (int32_t bank = 0; bank < 2; bank++)
        for (int32_t lane = 0; lane < level->channels; lane += BLOCK) {
            uint32_t output = bank * stride + lane;
            const int8_t *w = weights_of(banks, output);
            int32_t sum[BLOCK], shift = banks->shift[output / NCA_LANES];
            EACH(i) sum[i] = banks->bias[output + i];
            for (int y = 0; y < 3; y++)
                for (int x = 0; x < 3; x++, w += NCA_LANES) {
                    const int8_t *cell = row->old[y] + (column + x) * stride + lane;
                    EACH(i) sum[i] += w[i] * cell[i];
                }
            EACH(i) seen[stride + output + i] = nca_clip(sum[i] >> shift, -NCA_TOP, NCA_TOP);
        }
}

static inline void accumulate(int32_t *sum, const int8_t *w, const int8_t *x, int32_t count) {
    for (const int8_t *end = x + count; x < end; x++, w += NCA_LANES) EACH(i) sum[i] += w[i] * *x;
}

static void think(const nca_level *level, const int8_t *seen, int8_t *units) {
    const nca_layer *hidden = &level->hidden;
    for (int32_t output = 0; output < hidden->groups * NCA_LANES; output += BLOCK) {
        const int8_t *w = weights_of(hidden, output);
        int32_t sum[BLOCK], shift = hidden->shift[output / NCA_LANES];
        EACH(i) sum[i] = hidden->bias[output + i];
        for (int32_t part = 0; part < hidden->rows; part += level->stride)
            accumulate(sum, w + part * NCA_LANES, seen + part, level->channels);
        EACH(i) units[output + i] = nca_clip(sum[i] >> shift, 0, NCA_TOP);
    }
}

static void add(const nca_level *level, const int8_t *units, int32_t dither, int8_t *cell) {
    const nca_layer *update = &level->update;
    for (int32_t output = 0; output < update->groups * NCA_LANES; output += BLOCK) {
        int32_t sum[BLOCK], shift = update->shift[output / NCA_LANES];
        EACH(i) sum[i] = update->bias[output + i];
        accumulate(sum, weights_of(update, output), units, update->rows);
        EACH(i) {
            int32_t change = ((sum[i] >> shift) + dither) >> level->dither_bits;
            cell[output + i] = nca_clip(cell[output + i] + change, -NCA_TOP, NCA_TOP);
        }
    }
}

static uint32_t scratch_bytes(const nca_level *level) {
    return level->hidden.rows + level->update.rows;
}

static void prepare(const nca_level *level, void *scratch) { (void)level, (void)scratch; }

static void update(const nca_level *level, void *scratch, const nca_row *row) {
    int8_t *seen = scratch, *units = seen + level->hidden.rows;
    for (int32_t i = 0; i < row->count; i++) {
        int32_t column = row->columns[i];
        perceive(level, row, column, seen);
        think(level, seen, units);
        add(level, units, row->dither[column], row->out + column * level->stride);
    }
}

const nca_kernels nca_portable = {"portable", scratch_bytes, prepare, update, nca_copy};
