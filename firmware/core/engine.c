/* Running a model: who fires, the border, the next level, and when to stop. */
#include "image.h"
#include "integer.h"
#include "nca.h"

/* The hash of capsulelib/models/nca/randomness.py. Its last stage leaves the high 16 bits as they are. */
static inline uint32_t mix_high(uint32_t x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    return (x ^ x >> 13) * 0xC2B2AE35u;
}

static inline uint32_t mix(uint32_t x) { return mix_high(x) ^ mix_high(x) >> 16; }

static uint32_t key(const nca_run *run, int32_t step) {
    return mix(run->options.seed + (uint32_t)step * 0x9E3779B9u);
}

static const nca_level *current(const nca_run *run) { return &run->model->level[run->level]; }

static int32_t free_lanes(const nca_run *run) {
    return current(run)->channels - NCA_IMAGE;
}

typedef struct {
    uint32_t state, rows, scratch;
} sizes;

static uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }

static sizes measure(const nca_model *model, const nca_kernels *kernels) {
    sizes most = {nca_round_up(nca_image_bytes(model), NCA_LANES), NCA_IMAGE_TABLE_BYTES, 0};
    for (const nca_level *v = model->level; v < model->level + model->header->levels; v++) {
        most.state = larger(most.state, v->size * v->size * v->stride);
        most.rows = larger(most.rows, 3 * (v->size + 2) * v->stride);
        most.scratch = larger(most.scratch, nca_round_up(kernels->scratch_bytes(v), NCA_LANES));
    }
    return most;
}

uint32_t nca_arena_bytes(const nca_model *model, const nca_kernels *kernels) {
    sizes most = measure(model, kernels);
    return most.state + most.rows + most.scratch;
}

/* Write one cell `count` times in a row. */
static inline void repeat(int8_t *to, const int8_t *cell, int32_t stride, int32_t count) {
    for (const int8_t *end = cell + stride; cell < end; cell += NCA_LANES, to += NCA_LANES) {
        const nca_word *in = (const nca_word *)cell;
        int32_t a = in[0], b = in[1], c = in[2], d = in[3];
        for (int32_t i = 0; i < count; i++) {
            nca_word *out = (nca_word *)(to + i * stride);
            out[0] = a, out[1] = b, out[2] = c, out[3] = d;
        }
    }
}

/* The same, compiled once for all callers that have many cells to write. */
NCA_APART void fill(int8_t *to, const int8_t *cell, int32_t stride, int32_t count) {
    repeat(to, cell, stride, count);
}

/* Every cell starts as the offsets. Only a lane with a gain needs the hash. */
static void fill_with_noise(const nca_run *run) {
    int32_t cells = current(run)->size * current(run)->size, stride = current(run)->stride;
    const int32_t *noise = run->model->noise;
    for (int32_t lane = 0; lane < stride; lane++)
        run->rows[lane] = nca_clip(noise[2 * lane + 1] >> 16, -NCA_TOP, NCA_TOP);
    fill(run->state, run->rows, stride, cells);
    for (int32_t lane = 0; lane < stride; lane++) {
        uint32_t base = key(run, -1 - NCA_IMAGE - lane);
        int32_t gain = noise[2 * lane], offset = noise[2 * lane + 1];
        int8_t *to = run->state + lane;
        for (int32_t cell = 0; gain && cell < cells; cell++, to += stride) {
            uint32_t x = mix(base + cell);
            int32_t sum = (x & 255) + (x >> 8 & 255) + (x >> 16 & 255) + (x >> 24);
            *to = nca_clip((sum * gain + offset) >> 16, -NCA_TOP, NCA_TOP);
        }
    }
}

/* In place, from the last row up: a row grows, so it never lands on one that is still to come. */
NCA_APART void double_the_grid(const nca_run *run) {
    const nca_level *fine = current(run), *coarse = fine - 1;
    int32_t stride = fine->stride, step = coarse->stride, bytes = fine->size * stride;
    for (int32_t y = coarse->size - 1; y >= 0; y--) {
        const int8_t *cell = run->state + y * coarse->size * step;
        for (int8_t *to = run->rows, *end = to + bytes; to < end; to += 2 * stride, cell += step)
            repeat(to, cell, stride, 2);
        run->kernels->copy(run->state + 2 * y * bytes, run->rows, bytes);
        run->kernels->copy(run->state + (2 * y + 1) * bytes, run->rows, bytes);
    }
}

static void enter(nca_run *run, int32_t level) {
    run->level = level;
    run->level_steps = 0;
    run->calm_steps = 0;
    if (level)
        double_the_grid(run);
    else
        fill_with_noise(run);
    nca_place_image(run);
    if (!run->model->header->reflect) /* the cells at the ends of the saved rows stay so */
        fill(run->rows, current(run)->zero, current(run)->stride, 3 * (current(run)->size + 2));
    run->kernels->prepare(current(run), run->scratch);
}

nca_status nca_start(nca_run *run, const nca_model *model, const nca_kernels *kernels, void *arena,
                     uint32_t arena_bytes, const uint8_t *frame, const nca_options *options) {
    if ((uintptr_t)arena % NCA_LANES) return NCA_MISALIGNED;
    if (arena_bytes < nca_arena_bytes(model, kernels)) return NCA_SMALL_ARENA;
    sizes most = measure(model, kernels);
    run->model = model;
    run->kernels = kernels;
    run->frame = frame;
    for (uint32_t i = 0; i < sizeof *options; i++) /* an assignment would call memcpy */
        ((uint8_t *)&run->options)[i] = ((const uint8_t *)options)[i];
    run->state = arena;
    run->rows = run->state + most.state;
    run->scratch = run->rows + most.rows;
    run->steps = run->updates = 0;
    enter(run, 0);
    return NCA_OK;
}

NCA_APART void reflect_ends(int8_t *saved, int32_t stride, int32_t bytes) {
    nca_copy(saved, saved + 2 * stride, stride);
    nca_copy(saved + stride + bytes, saved + bytes - stride, stride);
}

/* Keep a row of the state, between two border cells. */
static inline void save_row(const nca_run *run, const int8_t *row, int32_t stride, int32_t bytes,
                            int8_t *to) {
    run->kernels->copy(to + stride, row, bytes);
    if (run->model->header->reflect) reflect_ends(to, stride, bytes);
}

/* The row beyond the edge. `inner` is the saved row that it would mirror. */
static void border_row(const nca_run *run, const int8_t *inner, int8_t *to) {
    const nca_level *level = current(run);
    if (run->model->header->reflect)
        run->kernels->copy(to, inner, (level->size + 2) * level->stride);
    else
        fill(to, level->zero, level->stride, level->size + 2);
}

/* The fire test comes before any arithmetic, so a cell that rests costs one hash. */
static int32_t choose(const nca_level *level, uint32_t base, uint8_t *columns, uint8_t *dither) {
    uint32_t fire = level->fire, mask = (1u << level->dither_bits) - 1;
    uint8_t fires[NCA_MAX_SIZE];
    int32_t count = 0, size = level->size;
    for (int32_t x = 0; x < size; x++) { /* a loop of its own, which a compiler can vectorise */
        uint32_t drawn = mix_high(base + x) >> 16;
        fires[x] = drawn >> 8 < fire;
        dither[x] = drawn & mask;
    }
    for (int32_t x = 0; x < size; count += fires[x++]) columns[count] = x;
    return count;
}

NCA_APART void add_changes(const nca_level *level, const nca_row *row, uint32_t *restrict changes) {
    for (int32_t i = 0, stride = level->stride; i < row->count; i++) {
        const int8_t *after = row->out + row->columns[i] * stride;
        const int8_t *before = row->old[1] + (row->columns[i] + 1) * stride;
        for (int32_t lane = 0; lane < stride; lane++) {
            int32_t change = after[lane] - before[lane];
            changes[lane] += change < 0 ? -change : change;
        }
    }
}

/* Is the hidden channels' mean absolute change under the threshold? */
static bool is_calm(const nca_run *run, const uint32_t *changes) {
    const nca_level *level = current(run);
    uint64_t total = 0;
    for (int32_t lane = NCA_OUTPUT + 1; lane < free_lanes(run); lane++)
        total += nca_product(level->unit[lane], changes[lane]);
    uint32_t values = level->size * level->size * (free_lanes(run) - 1);
    return total < nca_product(run->options.threshold, values);
}

typedef struct {
    uint8_t columns[NCA_MAX_SIZE], dither[NCA_MAX_SIZE];
} choices;

/* Update every row. `base` is the step's key. Each lane's change is added to any `changes`. */
NCA_APART void update_rows(nca_run *run, uint32_t base, choices *chosen, uint32_t *changes) {
    const nca_level *level = current(run);
    int32_t size = level->size, stride = level->stride;
    int32_t bytes = size * stride, saved = bytes + 2 * stride;
    int8_t *above = run->rows, *here = above + saved, *below = here + saved;
    bool draws = level->fire < 256 || level->dither_bits; /* else every cell fires, undithered */
    nca_row row = {{above, here, below}, run->state, chosen->columns, chosen->dither, 0};
    for (; !draws && row.count < size; row.count++) {
        chosen->columns[row.count] = row.count;
        chosen->dither[row.count] = 0;
    }
    save_row(run, row.out, stride, bytes, here);
    for (int32_t y = 0; y < size; y++, row.out += bytes) {
        if (y + 1 < size)
            save_row(run, row.out + bytes, stride, bytes, below);
        else
            border_row(run, above, below);
        if (y == 0) border_row(run, below, above);
        if (draws) row.count = choose(level, base + y * size, chosen->columns, chosen->dither);
        row.old[0] = above, row.old[1] = here, row.old[2] = below;
        run->kernels->update(level, run->scratch, &row);
        run->updates += row.count;
        if (changes) add_changes(level, &row, changes);
        int8_t *spare = above;
        above = here, here = below, below = spare;
    }
}

static void sweep(nca_run *run) {
    const nca_level *level = current(run);
    int32_t step = run->level_steps++;
    for (const nca_level *v = run->model->level; v < level; v++) step += v->steps;
    bool watch = run->options.threshold && run->level_steps >= run->options.min_steps;
    uint32_t changes[NCA_MAX_CHANNELS];
    for (int32_t lane = 0; watch && lane < level->stride; lane++) changes[lane] = 0;
    choices chosen;
    update_rows(run, key(run, step), &chosen, watch ? changes : 0);
    run->steps++;
    run->calm_steps = watch && is_calm(run, changes) ? run->calm_steps + 1 : 0;
}

NCA_APART bool looks_healthy(const nca_run *run) {
    const nca_level *level = current(run);
    const nca_header *header = run->model->header;
    if (header->joint && !run->level) return false; /* its first grid is too coarse for a spot */
    const int8_t *end = run->state + level->size * level->size * level->stride;
    int32_t last = header->joint ? NCA_ANOMALY : NCA_OUTPUT;
    for (const int8_t *cell = run->state; cell < end; cell += level->stride) {
        int32_t highest = cell[NCA_OUTPUT] > cell[last] ? cell[NCA_OUTPUT] : cell[last];
        if (highest * header->logit_scale >= run->options.healthy_below) return false;
    }
    return true;
}

bool nca_step(nca_run *run) {
    bool settled = run->calm_steps && run->calm_steps >= run->options.cooldown;
    if (settled || run->level_steps == current(run)->steps) {
        if (run->level + 1 == run->model->header->levels) return false;
        if (run->options.skip_healthy && looks_healthy(run)) return false;
        enter(run, run->level + 1);
    }
    sweep(run);
    return true;
}

/* Each cell becomes a square of pixels. Its first row is written, and the others are copies. */
NCA_APART void enlarge(const nca_run *run, const int8_t *cell, int32_t side, int8_t *map) {
    int32_t size = run->model->size, stride = current(run)->stride;
    bool in_vectors = ((uintptr_t)map | size) % NCA_LANES == 0;
    for (const int8_t *end = map + size * size; map < end;) {
        const int8_t *first = map, *next = map + size;
        if (side == 2)
            for (; map < next; map += 2, cell += stride) map[0] = map[1] = *cell;
        for (; map < next; cell += stride)
            for (const int8_t *stop = map + side; map != stop; map += 4)
                map[0] = map[1] = map[2] = map[3] = *cell;
        for (int32_t y = 1; y < side; y++, map += size)
            if (in_vectors)
                run->kernels->copy(map, first, size);
            else
                for (int32_t x = 0; x < size; x++) map[x] = first[x];
    }
}

void nca_read(const nca_run *run, int32_t lane, int8_t *map) {
    const nca_level *level = current(run);
    int32_t halvings = run->model->header->levels - 1 - run->level;
    const int8_t *cell = run->state, *end = map + run->model->size * run->model->size;
    if (lane < 0 || lane >= level->channels) { /* a finer level may have dropped it */
        while (map < end) *map++ = 0;
    } else if (halvings) {
        enlarge(run, cell + lane, 1 << halvings, map);
    } else {
        int32_t stride = level->stride;
        cell += lane;
        if (stride == NCA_LANES) /* at constant offsets, a pixel takes two instructions */
            for (int32_t eights = (end - map) / 8; eights--; map += 8, cell += 8 * NCA_LANES)
                _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++) map[i] = cell[i * NCA_LANES];
        for (int32_t i = 0; i < end - map; i++) map[i] = cell[i * stride];
    }
}
