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
    int32_t healthy_below;  /* a joint model's early stop, as in nca_options */
} app_policy;

/* models.c. All models take one size of frame, and run in turn in one arena. */
extern app_model app_models[];
extern const uint32_t app_model_count, app_size, app_arena_bytes;
extern const uint8_t app_phantom[]; /* (size, size, 3): a synthetic frame that bleeds */
extern uint8_t app_frame[];         /* (size, size, 3) */
extern int8_t app_map[];            /* (size, size): the last run's output */
extern uint8_t app_arena[];
extern const int32_t app_bleeding_threshold; /* is taken off model 0's map, so positive is blood */
extern const app_policy *const app_triage_policy; /* if not null, the last model is for triage */

/* infer.c */
typedef struct {
    uint32_t steps;
    uint64_t cycles;
} app_cost;

extern app_cost app_spent; /* by all runs since it was last cleared */
extern uint32_t app_block; /* app_map is made of squares of this side: 1 unless its run ended early */

void app_clear_spent(void);
void app_self_check(app_model *model, bool crashed);

/* From app_frame to app_map. */
nca_status app_infer(const app_model *model, const nca_options *options, nca_run *run);

/* From the state of a joint model to this one of its maps, after any levels that were skipped. */
void app_finish(const app_model *model, nca_run *run);

/* The same from the state as it is, perhaps at a coarse level. */
void app_read(const app_model *model, const nca_run *run);

/* triage.c */
typedef enum { APP_DROPPED, APP_ALARM, APP_CONTEXT, APP_HEARTBEAT } app_reason;

typedef struct {
    int32_t score;
    app_reason reason;
    uint32_t backlog;  /* of the dropped frames just before, how many to send after all */
    uint32_t checksum; /* of the other models' maps, the last first; 0 for a dropped frame */
} app_decision;

/* Score app_frame as the next of a recording. If it is to be sent, run the other models too.
 * While `watching`, a dropped frame also leaves model 0's map in app_map, and no checksum is made. */
nca_status app_triage(app_decision *decision, bool watching);
void app_restart_triage(void);

/* app.c */
typedef struct {
    enum { APP_NO_CAMERA, APP_CAMERA_FAILED, APP_CAMERA_STARTED } state;
    const char *description; /* the sensor, and what could not be set; null with no camera */
} app_camera_check;

extern app_camera_check app_camera; /* a board with a camera fills it in before app_run */

typedef struct {
    app_decision decision; /* all 0 with no policy */
    uint32_t blood;        /* positive cells of model 0's map */
} app_entry;

/* Judge app_frame as one from the camera, and show it. Its cost is then in app_spent. */
nca_status app_watch(app_entry *entry);

/* Never returns. After a crash, the vector kernels are not tried again. */
void app_run(bool crashed);

/* report.c: lines of text for a serial monitor. */
void app_report_progress(const app_model *model, uint32_t step);
void app_report_camera(void);
void app_report(const app_model *model);
void app_report_frame(uint32_t number, const app_entry *entry);

/* serve.c: take the next byte from the host, and reply if it ends a request. */
void app_serve(uint8_t byte);

NCA_END_C

#endif
