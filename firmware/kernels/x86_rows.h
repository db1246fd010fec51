/* The body of avx2.c and vnni.c, which define its vector operations.
 *
 * A `vec` is WIDTH sums. `dot` adds TERMS products to each. The cells that fire in a row go
 * through the MLP TILE at a time, so that they share each load of weights.
 */
#include "integer.h"

#define TERMS (4 / (int)sizeof(term))
#define TILE 8
#define EACH(i) _Pragma("GCC unroll 8") for (int i = 0; i < TILE; i++)
#define ALL(x) ((vec){0} + (x))

typedef int32_t __attribute__((may_alias)) word;

typedef struct {
    term seen[TILE][3 * NCA_MAX_CHANNELS + WIDTH]; /* (3, part) a cell, with no whole padding */
    term units[TILE][NCA_MAX_HIDDEN];
    vec banks[NCA_MAX_CHANNELS / WIDTH][2][9];
    vec hidden_bias[NCA_MAX_HIDDEN / WIDTH];
    vec weights[]; /* hidden, then update: each (outputs / WIDTH, inputs / TERMS) */
} workspace;

static workspace *align(void *scratch) {
    return (workspace *)((char *)scratch + -(uintptr_t)scratch % sizeof(vec));
}

static int32_t part_of(const nca_level *level) { return nca_round_up(level->channels, TERMS); }

static uint32_t scratch_bytes(const nca_level *level) {
    int32_t weights = level->update.rows * (3 * part_of(level) + level->update.groups * NCA_LANES);
    return sizeof(vec) + sizeof(workspace) + weights * sizeof(term);
}

static int32_t weight(const nca_layer *layer, uint32_t output, int32_t row) {
    return layer->weights[(output / NCA_LANES * layer->rows + row) * NCA_LANES + output % NCA_LANES];
}

/* Lay out the first `part` of every `stride` rows for `dot`. Returns the end. */
static term *interleave(const nca_layer *layer, int32_t stride, int32_t part, term *to) {
    for (int32_t output = 0; output < layer->groups * NCA_LANES; output += WIDTH)
        for (int32_t start = 0; start < layer->rows; start += stride)
            for (int32_t row = start; row < start + part; row += TERMS)
                for (int lane = 0; lane < WIDTH; lane++)
                    for (int i = 0; i < TERMS; i++) *to++ = weight(layer, output + lane, row + i);
    return to;
}

TARGET static void prepare(const nca_level *level, void *scratch) {
    workspace *work = align(scratch);
    const nca_layer *hidden = &level->hidden, *update = &level->update;
    for (int32_t lane = 0; lane < level->stride; lane++)
        for (int bank = 0; bank < 2; bank++)
            for (int tap = 0; tap < 9; tap++) /* the high half is 0, so `dot16` is one product */
                work->banks[lane / WIDTH][bank][tap][lane % WIDTH] =
                    (uint16_t)weight(&level->banks, bank * level->stride + lane, tap);
    for (int32_t unit = 0; unit < update->rows; unit++) {
        int32_t bias = hidden->bias[unit];
        for (int32_t row = 0; row < hidden->rows; row++) bias -= OFFSET * weight(hidden, unit, row);
        work->hidden_bias[unit / WIDTH][unit % WIDTH] = bias;
    }
    term *next = interleave(hidden, level->stride, part_of(level), (term *)work->weights);
    interleave(update, update->rows, update->rows, next);
    EACH(i) for (int32_t k = 0; k < 3 * part_of(level); k++) work->seen[i][k] = 0;
}

TARGET static inline vec load(const int32_t *from) {
    typedef vec __attribute__((aligned(4))) unaligned;
    return *(const unaligned *)from;
}

/* From the last vector to the first: the spare lanes of a last one land on the next part. */
TARGET static inline void perceive(const nca_level *level, const workspace *work,
                                   const nca_row *row, int32_t column, term *restrict seen) {
    int32_t stride = level->stride, part = part_of(level);
    for (int32_t lane = (level->channels - 1) & -WIDTH; lane >= 0; lane -= WIDTH) {
        vec around[9];
        _Pragma("GCC unroll 9") for (int tap = 0; tap < 9; tap++) around[tap] =
            widen(row->old[tap / 3] + (column + tap % 3) * stride + lane);
        store_terms(seen + lane, around[4] + OFFSET);
        _Pragma("GCC unroll 2") for (int bank = 0; bank < 2; bank++) {
            uint32_t output = bank * stride + lane;
            vec sum = load(level->banks.bias + output);
            _Pragma("GCC unroll 9") for (int tap = 0; tap < 9; tap++) sum =
                dot16(sum, around[tap], work->banks[(uint32_t)lane / WIDTH][bank][tap]);
            sum = clip(sum >> level->banks.shift[output / NCA_LANES], ALL(-NCA_TOP), ALL(NCA_TOP));
            store_terms(seen + (bank + 1) * part + lane, sum + OFFSET);
        }
    }
}

/* sum[i] = bias + w · x[i], for rows of `x` that are `pitch` apart. Returns the end of `w`. */
TARGET static inline const vec *multiply(vec *sum, vec bias, const vec *w, const term *x,
                                         int32_t pitch, int32_t inputs) {
    EACH(i) sum[i] = bias;
    for (const term *end = x + inputs; x < end; x += TERMS, w++)
        EACH(i) sum[i] = dot(sum[i], ALL(*(const word *)(x + i * pitch)), *w);
    return w;
}

TARGET static void update(const nca_level *level, void *scratch, const nca_row *row) {
    workspace *work = align(scratch);
    int32_t units = level->update.rows, inputs = 3 * part_of(level);
    for (int32_t first = 0; first < row->count; first += TILE) {
        int32_t cells = nca_clip(row->count - first, 0, TILE);
        for (int32_t i = 0; i < cells; i++)
            perceive(level, work, row, row->columns[first + i], work->seen[i]);

        const vec *w = work->weights;
        vec sum[TILE];
        for (int32_t unit = 0; unit < units; unit += WIDTH) {
            vec shift = ALL(level->hidden.shift[unit / NCA_LANES]);
            w = multiply(sum, work->hidden_bias[unit / WIDTH], w, (const term *)work->seen,
                         sizeof *work->seen / sizeof(term), inputs);
            EACH(i) store_terms(work->units[i] + unit, clip(sum[i] >> shift, ALL(0), ALL(NCA_TOP)));
        }
        for (int32_t lane = 0; lane < level->update.groups * NCA_LANES; lane += WIDTH) {
            vec shift = ALL(level->update.shift[lane / NCA_LANES]), bits = ALL(level->dither_bits);
            w = multiply(sum, load(level->update.bias + lane), w, (const term *)work->units,
                         NCA_MAX_HIDDEN, units);
            EACH(i) if (i < cells) {
                int8_t *cell = row->out + row->columns[first + i] * level->stride + lane;
                vec change = ((sum[i] >> shift) + row->dither[first + i]) >> bits;
                store_bytes(cell, clip(widen(cell) + change, ALL(-NCA_TOP), ALL(NCA_TOP)));
            }
        }
    }
}

const nca_kernels KERNELS = {NAME, scratch_bytes, prepare, update};

TARGET uint64_t SPIN(uint32_t rounds) {
    vec sum[12] = {{0}}, x = {0}; /* enough sums to hide the latency */
    for (uint32_t round = 0; round < rounds; round++)
        _Pragma("GCC unroll 12") for (int i = 0; i < 12; i++) {
            __asm__ volatile("" : "+v"(x), "+v"(sum[i])); /* the compiler may not reuse a product */
            sum[i] = dot(sum[i], x, x);
        }
    return (uint64_t)rounds * 12 * WIDTH * TERMS;
}
