/* cc -O3 *.c -o example
 * ./example                      checks the model on a built-in frame
 * ./example FRAME.rgb [MAP.i8]   runs it on raw RGB bytes, and may save the map's signed bytes */
#include <stdio.h>

#include "model.h"
#include "sample.h"

static uint8_t frame[3 * MODEL_CELLS];
static int8_t map[MODEL_CELLS];

static int fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    return 1;
}

int main(int count, char **arguments) {
    if (count > 1) {
        FILE *file = fopen(arguments[1], "rb");
        if (!file) return fail(arguments[1], "cannot be opened");
        if (!fread(frame, sizeof frame, 1, file) || fgetc(file) != EOF)
            return fail(arguments[1], "is not MODEL_SIZE x MODEL_SIZE x 3 bytes long");
        fclose(file);
    }
    nca_status status = model_run(MODEL_KERNELS, count > 1 ? frame : sample_frame, map);
    if (status != NCA_OK) return fail("the model", nca_message(status));

    int positive = 0;
    for (int cell = 0; cell < MODEL_CELLS; cell++) positive += map[cell] > 0;
    printf("%d of %d cells are positive.\n", positive, MODEL_CELLS);

    if (count == 1) {
        if (nca_crc32(0, map, sizeof map) != SAMPLE_CRC) return fail("the map", "is NOT capsulelib's");
        puts("The map of the built-in synthetic frame equals capsulelib's.");
    } else if (count > 2) {
        FILE *file = fopen(arguments[2], "wb");
        if (!file || !fwrite(map, sizeof map, 1, file) || fclose(file))
            return fail(arguments[2], "cannot be written");
    }
    return 0;
}
