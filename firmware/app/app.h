/* The application, the same on every board. `capsule firmware generate` writes its models.c. */
#ifndef APP_H
#define APP_H

#include <stdbool.h>
#include <stdint.h>

#include "nca.h"

NCA_BEGIN_C

typedef enum { APP_AGREED, APP_DIFFERED, APP_CRASHED } app_verdict;

typedef struct {
    const char *name;
    const uint8_t *blob;
    uint32_t bytes;
    int32_t lane; /* of its map. A joint model is listed once for each, with one blob. */
    /* Set at boot: */
    nca_status status;
    nca_model nca;
    app_verdict verdict; /* on the vector kernels, which are used only if they agreed */
    uint64_t portable_cycles, vector_cycles;
} app_model;

typedef struct {
    int32_t threshold;      /* a triage score from here up is an alarm */
    uint32_t before, after; /* frames of context that are sent with an alarm */
    uint32_t heartbeat;     /* at least every N-th frame is sent; 0 for no such rule */
    uint32_t same;          /* a smaller difference from the last frame sent is a repeat */
} app_policy;

/* models.c. All models take one size of frame, and run in turn in one arena. */
extern app_model app_models[];
extern const uint32_t app_model_count, app_size, app_arena_bytes;
extern const uint8_t app_phantom[]; /* (size, size, 3): a synthetic frame that bleeds */
extern uint8_t app_frame[];         /* (size, size, 3) */
extern int8_t app_map[];            /* (size, size): the last run's output */
extern uint8_t app_arena[];
extern const app_policy *const app_triage_policy; /* if not null, the last model is for triage */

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

/* From the state of a joint model to this one of its maps, after any levels that were skipped. */
void app_finish(const app_model *model, app_result *result);

/* change.c */
#define APP_LAYOUT 48

void app_layout(uint8_t layout[APP_LAYOUT]); /* of app_frame: the colours of a 4 x 4 grid */
uint32_t app_difference(const uint8_t one[APP_LAYOUT], const uint8_t other[APP_LAYOUT]);

/* triage.c */
typedef enum { APP_DROPPED, APP_ALARM, APP_CONTEXT, APP_HEARTBEAT } app_reason;

typedef struct {
    int32_t score;
    app_reason reason;
    uint32_t backlog;  /* of the dropped frames just before, how many to send after all */
    uint32_t checksum; /* of the other models' maps, the last first; 0 for a dropped frame */
} app_decision;

/* Score app_frame as the next of a recording. If it is to be sent, run the other models too. */
nca_status app_triage(app_decision *decision);
void app_restart_triage(void);

/* report.c: lines of text, on the self-check and on a frame that is to be sent. */
void app_report_progress(const app_model *model, uint32_t step);
void app_report(const app_model *model);
void app_report_sending(const app_decision *decision);

/* serve.c: take the next byte from the host, and reply if it ends a request. */
void app_serve(uint8_t byte);

NCA_END_C

#endif
