/* The body of avx2.c, vnni.c and neon.c, which define its vector operations.
 *
 * A `vec` is WIDTH words, and a word is one sum or TERMS inputs. `dot` adds TERMS products to each
 * sum. `pack` saturates TERMS vectors of sums into one of inputs, four lanes of each in turn; the
 * weights are laid out in that order. `store_bytes` saturates to ±NCA_TOP. TILE cells go through the
 * MLP together, to share its loads.
 */
#include "integer.h"

#define TERMS (4 / (int)sizeof(term))
#define DEPTH (4 / TERMS)    /* words that hold a column's three taps, or a lane's three parts */
#define SPAN (TERMS * WIDTH) /* inputs in a vector */
#define TILE 4
#define BATCH 24
#define PITCH (NCA_MAX_HIDDEN / SPAN + 1) /* vectors a cell; odd, to use all of the cache */
#define RAISE ((int32_t)(OFFSET * 0x01010101u)) /* to flip the signs of a word's inputs */
#define EACH(i, count) _Pragma("GCC unroll 12") for (int i = 0; i < (count); i++)
#define ALL(x) ((vec)((vec){0} + (x)))
#ifdef NCA_NEON
#define IN_VECTOR "+w" /* the constraint of an operand in a vector register */
#else
#define IN_VECTOR "+v"
#endif
#define INLINE TARGET static inline __attribute__((always_inline))

_Static_assert(4 * NCA_MAX_CHANNELS <= NCA_MAX_HIDDEN, "PITCH must hold what a cell sees");

typedef int32_t __attribute__((may_alias)) word;

typedef struct {
    vec *weights; /* (outputs / WIDTH / across, words, across) */
    vec bias[NCA_MAX_HIDDEN / WIDTH], shift[NCA_MAX_HIDDEN / WIDTH];
    uint8_t used[NCA_MAX_HIDDEN / TERMS]; /* the words of an input that are not all padding */
    int32_t words;
} matrix;

typedef struct {
    vec weights[3][DEPTH], bias, shift;
} bank;

typedef struct {
    vec seen[BATCH][PITCH], units[BATCH][PITCH];
    bank banks[NCA_MAX_CHANNELS / WIDTH][2];
    matrix hidden, update;
    vec rest[]; /* the row's taps (size + 2, stride / WIDTH, DEPTH), then the matrices' weights */
} workspace;

static workspace *align(void *scratch) {
    return (workspace *)((char *)scratch + -(uintptr_t)scratch % sizeof(vec));
}

static int32_t tap_vectors(const nca_level *level) {
    return nca_round_up((level->size + 2) * level->stride, SPAN) / WIDTH * DEPTH;
}

static uint32_t scratch_bytes(const nca_level *level) {
    int32_t weights = nca_round_up(level->update.rows, SPAN) * 4 * level->stride;
    return sizeof(workspace) + (1 + tap_vectors(level) + weights / SPAN) * sizeof(vec);
}

INLINE vec load(const int32_t *from) {
    typedef vec __attribute__((aligned(4))) unaligned;
    return *(const unaligned *)from;
}

/* One row's weights for WIDTH outputs. */
INLINE vec weights_of(const nca_layer *layer, uint32_t output, int32_t row) {
    const int8_t *group = layer->weights + output / NCA_LANES * layer->rows * NCA_LANES;
    return widen(group + row * NCA_LANES + output % NCA_LANES);
}

/* Words of up to TERMS inputs, one from each vector. */
INLINE vec join(const vec *x, int count) {
    typedef uint32_t unsigned_vec __attribute__((vector_size(sizeof(vec))));
    unsigned_vec words = {0};
    EACH(i, TERMS) if (i < count) words |=
        ((unsigned_vec)x[i] & ((1u << 32 / TERMS) - 1)) << 32 / TERMS * i;
    return (vec)words;
}

/* Which sum, counting through the vectors given to `pack`, became input number `at`. */
static int32_t unpacked(uint32_t at) {
    return at / SPAN * SPAN + at / 4 % TERMS * WIDTH + at % SPAN / (4 * TERMS) * 4 + at % 4;
}

/* The row of weights for an input, or -1 for padding. */
static int32_t hidden_row(const nca_level *level, int32_t at) {
    int32_t sum = unpacked(before_regrouping(at)), part = sum / WIDTH % 4;
    int32_t lane = sum / WIDTH / 4 * WIDTH + sum % WIDTH;
    return part < 3 && lane < level->channels ? part * level->stride + lane : -1;
}

static int32_t update_row(const nca_level *level, int32_t at) {
    return unpacked(at) < level->update.rows ? unpacked(at) : -1;
}

/* For `multiply`, `across` vectors of sums at a time. `offset` is what the inputs are raised by.
 * Returns the end of the weights. */
INLINE vec *lay_out(const nca_level *level, const nca_layer *layer,
                    int32_t (*row_of)(const nca_level *, int32_t), int across, int offset,
                    matrix *m, vec *weights) {
    int32_t rows[NCA_MAX_HIDDEN], outputs = nca_round_up(layer->groups * NCA_LANES, across * WIDTH);
    m->weights = weights;
    m->words = 0;
    for (int32_t at = 0; at < NCA_MAX_HIDDEN; at += TERMS) {
        if (row_of(level, at) < 0) continue;
        EACH(i, TERMS) rows[m->words * TERMS + i] = row_of(level, at + i);
        m->used[m->words++] = at / TERMS;
    }
    for (int32_t v = 0; v < outputs / WIDTH; v++) {
        int32_t output = v * WIDTH < layer->groups * NCA_LANES ? v * WIDTH : 0; /* else unused */
        vec total = ALL(0);
        for (int32_t k = 0; k < m->words; k++) {
            vec terms[TERMS];
            EACH(i, TERMS) {
                int32_t row = rows[k * TERMS + i];
                terms[i] = weights_of(layer, output, row < 0 ? 0 : row) * (row >= 0);
                total += terms[i];
            }
            weights[(v / across * m->words + k) * across + v % across] = join(terms, TERMS);
        }
        m->bias[v] = load(layer->bias + output) - offset * total;
        m->shift[v] = ALL(layer->shift[output / NCA_LANES]);
    }
    return weights + outputs / WIDTH * m->words;
}

TARGET static void prepare(const nca_level *level, void *scratch) {
    workspace *work = align(scratch);
    const nca_layer *banks = &level->banks;
    for (int32_t lane = 0; lane < level->stride; lane += WIDTH)
        for (int side = 0; side < 2; side++) {
            int32_t output = side * level->stride + lane;
            bank *b = &work->banks[lane / WIDTH][side];
            b->bias = load(banks->bias + output);
            b->shift = ALL(banks->shift[output / NCA_LANES]);
            for (int x = 0; x < 3; x++) {
                vec column[3];
                EACH(y, 3) b->bias -= OFFSET * (column[y] = weights_of(banks, output, 3 * y + x));
                EACH(d, DEPTH) b->weights[x][d] = join(column + d * TERMS, 3 - d * TERMS);
            }
        }
    vec *next = work->rest + tap_vectors(level);
    next = lay_out(level, &level->hidden, hidden_row, TERMS, OFFSET, &work->hidden, next);
    lay_out(level, &level->update, update_row, 1, 0, &work->update, next);
}

/* Put each value beside those above and below it, so that `dot` takes a column of taps.
 * The last round may read past the rows, into the scratch memory that follows them. */
INLINE void stack_rows(const nca_level *level, const nca_row *row, vec *restrict taps) {
    const int8_t *above = row->old[0], *here = row->old[1], *below = row->old[2];
    for (int32_t at = 0, end = (level->size + 2) * level->stride; at < end; at += SPAN, taps += 4)
        stack(taps, above + at, here + at, below + at);
}

INLINE void perceive(const nca_level *level, workspace *work, const nca_row *batch) {
    const uint8_t *columns = batch->columns;
    uint32_t stride = level->stride, vectors = stride / WIDTH;
    for (uint32_t v = 0; v * WIDTH < (uint32_t)level->channels; v++) {
        const bank pair[2] = {work->banks[v][0], work->banks[v][1]};
        for (int32_t i = 0; i < batch->count; i++) {
            const vec *taps = work->rest + (columns[i] * vectors + v) * DEPTH;
            vec parts[4] = {widen(batch->old[1] + (columns[i] + 1) * stride + v * WIDTH)};
            EACH(side, 2) {
                vec sum = pair[side].bias;
                EACH(x, 3) EACH(d, DEPTH) sum =
                    dot(sum, taps[x * vectors * DEPTH + d], pair[side].weights[x][d]);
                parts[1 + side] = sum >> pair[side].shift;
            }
            EACH(d, DEPTH) work->seen[i][v * DEPTH + d] =
                regroup(pack(parts + d * TERMS, -NCA_TOP)) ^ RAISE;
        }
    }
}

/* The shifted sums of `across` vectors of outputs, from vector `first` on, for each cell. */
INLINE void multiply(const matrix *m, int32_t first, int across, vec (*inputs)[PITCH],
                     int cells, vec (*sum)[TERMS]) {
    const vec *w = m->weights + first * m->words;
    EACH(i, cells) EACH(j, across) sum[i][j] = m->bias[first + j];
    for (int32_t k = 0; k < m->words; k++, w += across) EACH(i, cells) {
        vec x = ALL(((const word *)inputs[i])[m->used[k]]);
        EACH(j, across) sum[i][j] = dot(sum[i][j], x, w[j]);
    }
    EACH(i, cells) EACH(j, across) sum[i][j] >>= m->shift[first + j];
}

INLINE void think(const nca_level *level, workspace *work, int32_t first, int cells) {
    vec sum[TILE][TERMS];
    for (int32_t v = 0; v * SPAN < level->update.rows; v++) {
        multiply(&work->hidden, v * TERMS, TERMS, work->seen + first, cells, sum);
        EACH(i, cells) work->units[first + i][v] = pack(sum[i], 0);
    }
}

INLINE void add(const nca_level *level, workspace *work, const nca_row *batch, int32_t first,
                int cells) {
    const uint8_t *columns = batch->columns + first, *dither = batch->dither;
    vec sum[TILE][TERMS], bits = ALL(level->dither_bits);
    for (int32_t v = 0, stride = level->stride; v * WIDTH < level->update.groups * NCA_LANES; v++) {
        int8_t *out = batch->out + v * WIDTH;
        multiply(&work->update, v, 1, work->units + first, cells, sum);
        EACH(i, cells) {
            int8_t *cell = out + columns[i] * stride;
            vec change = (sum[i][0] + dither[columns[i]]) >> bits;
            store_bytes(cell, widen(cell) + change);
        }
    }
}

/* Call `stage(..., first, cells)` on `count` cells. `cells` is a constant, so that it unrolls. */
#define IN_TILES(count, stage, ...)                                                                \
    for (int32_t first = 0; first < (count); first += TILE) switch ((count) - first) {             \
        case 1: stage(__VA_ARGS__, first, 1); break;                                               \
        case 2: stage(__VA_ARGS__, first, 2); break;                                               \
        case 3: stage(__VA_ARGS__, first, 3); break;                                               \
        default: stage(__VA_ARGS__, first, TILE);                                                  \
        }

/* A batch goes through one stage at a time, so that no stage waits for what was just stored. */
TARGET static void update(const nca_level *level, void *scratch, const nca_row *row) {
    workspace *work = align(scratch);
    stack_rows(level, row, work->rest);
    nca_row batch = *row;
    for (int32_t left = row->count; left > 0; left -= BATCH) {
        batch.count = left < BATCH ? left : BATCH;
        perceive(level, work, &batch);
        IN_TILES(batch.count, think, level, work)
        IN_TILES(batch.count, add, level, work, &batch)
        batch.columns += batch.count;
    }
}

const nca_kernels KERNELS = {NAME, scratch_bytes, prepare, update, nca_copy};

TARGET uint64_t SPIN(uint32_t rounds) {
    vec sum[12] = {{0}}, x = {0}; /* enough sums to hide the latency */
    for (uint32_t round = 0; round < rounds; round++) EACH(i, 12) {
        __asm__ volatile("" : IN_VECTOR(x), IN_VECTOR(sum[i])); /* so that no product is reused */
        sum[i] = dot(sum[i], x, x);
    }
    return (uint64_t)rounds * 12 * WIDTH * TERMS;
}
