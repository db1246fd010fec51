/* The application, the same on every board. `capsule firmware generate` writes its models.c. */
#ifndef APP_H
#define APP_H

#include <stdbool.h>
#include <stdint.h>

#include "nca.h"

typedef enum { APP_AGREED, APP_DIFFERED, APP_CRASHED } app_verdict;

typedef struct {
    const char *name;
    const uint8_t *blob;
    uint32_t bytes;
    /* Set at boot: */
    nca_status status;
    nca_model nca;
    app_verdict verdict; /* on the vector kernels, which are used only if they agreed */
    uint64_t portable_cycles, vector_cycles;
} app_model;

/* models.c. All models take one size of frame, and run in turn in one arena. */
extern app_model app_models[];
extern const uint32_t app_model_count, app_size, app_arena_bytes;
extern const uint8_t app_phantom[]; /* (size, size, 3): a synthetic frame that bleeds */
extern uint8_t app_frame[];         /* (size, size, 3) */
extern int8_t app_map[];            /* (size, size): the last run's output */
extern uint8_t app_arena[];

/* Never returns. After a crash, the vector kernels are not tried again. */
void app_run(bool crashed);

/* infer.c */
typedef struct {
    nca_run run;
    uint64_t cycles;
} app_result;

void app_self_check(app_model *model, bool crashed);

/* From app_frame to app_map. */
nca_status app_infer(const app_model *model, const nca_options *options, app_result *result);

/* report.c: the self-check's outcome, as a line of text. */
void app_report(const app_model *model);

/* serve.c: take the next byte from the host, and reply if it ends a request. */
void app_serve(uint8_t byte);

#endif
