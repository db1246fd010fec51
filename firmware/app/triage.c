/* Which frames are worth sending. capsulelib/engine/policy.py replays this. */
#include "app.h"

#define TOP_CELLS 32

static uint32_t unsent, context;

/* The sum of the map's highest cells, from a histogram. One cell stands for its whole block.
 * It is not inlined, or the histogram would lie on the stack while the models run. */
static int32_t __attribute__((noinline)) pool(void) {
    uint32_t counts[256], size = app_size, block = app_block;
    for (int i = 0; i < 256; i++) counts[i] = 0;
    for (const int8_t *row = app_map; row < app_map + size * size; row += block * size)
        for (const int8_t *cell = row; cell < row + size; cell += block)
            counts[(uint8_t)*cell] += block * block;
    int32_t sum = 0;
    for (int32_t value = 127, left = TOP_CELLS; left && value >= -128; value--)
        for (uint32_t n = counts[(uint8_t)value]; n && left; n--, left--) sum += value;
    return sum;
}

static void decide(app_decision *decision) {
    const app_policy *policy = app_triage_policy;
    bool due = policy->heartbeat && unsent + 1 >= policy->heartbeat;
    decision->backlog = 0;
    if (decision->score < policy->threshold) {
        decision->reason = context ? APP_CONTEXT : due ? APP_HEARTBEAT : APP_DROPPED;
        if (context) context--;
    } else {
        decision->reason = APP_ALARM;
        decision->backlog = unsent < policy->before ? unsent : policy->before;
        context = policy->after;
    }
    unsent = decision->reason == APP_DROPPED ? unsent + 1 : 0;
}

void app_restart_triage(void) { unsent = context = 0; }

nca_status app_triage(app_decision *decision, bool watching) {
    static const nca_options to_the_end;
    nca_run run;
    const app_model *model = app_models + app_model_count - 1;
    if (model->status != NCA_OK) return model->status;
    nca_options early = {0, 0, 0, 0, model->nca.header->joint, app_triage_policy->healthy_below};
    nca_status status = app_infer(model, &early, &run);
    if (status != NCA_OK) return status;
    decision->score = pool();
    decision->checksum = 0;
    decide(decision);
    if (decision->reason == APP_DROPPED && watching) {
        if (app_models->blob != model->blob) return app_infer(app_models, &to_the_end, &run);
        app_read(app_models, &run);
    }
    /* Only a frame that is sent needs all its maps. Model 0 comes last, and stays in app_map. */
    while (decision->reason != APP_DROPPED && status == NCA_OK && model != app_models) {
        model--;
        if (model->blob == model[1].blob)
            app_finish(model, &run);
        else
            status = app_infer(model, &to_the_end, &run);
        if (watching) continue;
        decision->checksum = nca_crc32(decision->checksum, app_map, app_size * app_size);
    }
    return status;
}
