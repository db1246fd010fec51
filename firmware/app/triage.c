/* Which frames are worth sending. capsulelib/engine/policy.py replays this. */
#include "app.h"

#define TOP_CELLS 32
#define SAME_SCORE (2 * TOP_CELLS) /* a repeat's score may be so much lower */
#define MOST_REPEATS 3             /* alarms in a row that may be dropped */

static uint32_t unsent, context;
static bool in_run;                    /* the frame before was an alarm, sent or not */
static int32_t kept_score;             /* of the last alarm sent */
static uint8_t layouts[2][APP_LAYOUT]; /* of that alarm and of this one, in turn */
static bool turn;

/* The sum of the map's highest cells, from a histogram. */
static int32_t pool(void) {
    static uint32_t counts[256];
    int32_t sum = 0;
    for (uint32_t i = 0; i < app_size * app_size; i++) counts[app_map[i] + 128]++;
    for (int32_t value = 127, left = TOP_CELLS; value >= -128; value--) {
        for (uint32_t n = counts[value + 128]; n && left; n--, left--) sum += value;
        counts[value + 128] = 0;
    }
    return sum;
}

/* Whether this alarm has the view and the score of the last one sent. */
static bool repeats(int32_t score) {
    app_layout(layouts[turn]);
    return in_run && score <= kept_score && kept_score - score <= SAME_SCORE &&
           app_difference(layouts[0], layouts[1]) < app_triage_policy->same;
}

static void decide(app_decision *decision) {
    const app_policy *policy = app_triage_policy;
    bool due = policy->heartbeat && unsent + 1 >= policy->heartbeat;
    decision->backlog = 0;
    if (decision->score < policy->threshold) {
        decision->reason = context ? APP_CONTEXT : due ? APP_HEARTBEAT : APP_DROPPED;
        if (context) context--;
        in_run = false;
    } else if (repeats(decision->score) && unsent < MOST_REPEATS && !due) {
        decision->reason = APP_DROPPED;
    } else {
        decision->reason = APP_ALARM;
        if (!in_run) decision->backlog = unsent < policy->before ? unsent : policy->before;
        context = policy->after;
        in_run = true;
        kept_score = decision->score;
        turn = !turn;
    }
    unsent = decision->reason == APP_DROPPED ? unsent + 1 : 0;
}

void app_restart_triage(void) {
    unsent = context = 0;
    in_run = false;
}

nca_status app_triage(app_decision *decision, bool mask) {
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
    if (decision->reason == APP_DROPPED && mask) {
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
        decision->checksum = nca_crc32(decision->checksum, app_map, app_size * app_size);
    }
    return status;
}
