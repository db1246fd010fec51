/* Which frames are worth sending. capsulelib/engine/policy.py replays this. */
#include "app.h"

#define TOP_CELLS 32

static uint32_t unsent, context;
static uint32_t fresh;                 /* of the unsent frames, those since the last repeat */
static app_reason last;                /* why the last frame was sent; APP_DROPPED if none was */
static uint8_t layouts[2][APP_LAYOUT]; /* of that frame and of this one, in turn */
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

static void decide(app_decision *decision) {
    const app_policy *policy = app_triage_policy;
    decision->backlog = 0;
    if (decision->score >= policy->threshold) {
        decision->reason = APP_ALARM;
        decision->backlog = unsent < policy->before ? unsent : policy->before;
        context = policy->after;
    } else if (context) {
        decision->reason = APP_CONTEXT;
        context--;
    } else {
        bool due = policy->heartbeat && unsent + 1 >= policy->heartbeat;
        decision->reason = due ? APP_HEARTBEAT : APP_DROPPED;
    }
    unsent = decision->reason == APP_DROPPED ? unsent + 1 : 0;
}

/* The last view is sent again only as its first alarm, or when the heartbeat is due. */
static void drop_repeat(app_decision *decision, uint32_t waited) {
    const app_policy *policy = app_triage_policy;
    app_layout(layouts[turn]);
    bool repeat = last != APP_DROPPED && app_difference(layouts[0], layouts[1]) < policy->same;
    bool news = decision->reason == APP_ALARM && last != APP_ALARM;
    bool due = policy->heartbeat && waited + 1 >= policy->heartbeat;
    if (repeat) fresh = 0;
    if (decision->backlog > fresh) decision->backlog = fresh;
    if (repeat && !news && !due) {
        decision->reason = APP_DROPPED;
        unsent = waited + 1;
    }
    if (decision->reason == APP_DROPPED) {
        fresh += !repeat;
    } else {
        last = decision->reason;
        fresh = 0;
        turn = !turn;
    }
}

void app_restart_triage(void) {
    unsent = context = fresh = 0;
    last = APP_DROPPED;
}

nca_status app_triage(app_decision *decision) {
    static const nca_options defaults;
    app_result result;
    const app_model *model = app_models + app_model_count - 1;
    if (model->status != NCA_OK) return model->status;
    nca_options early = {0, 0, 0, 0, model->nca.header->joint, model->nca.header->healthy_below};
    nca_status status = app_infer(model, &early, &result);
    if (status != NCA_OK) return status;
    decision->score = pool();
    decision->checksum = 0;
    uint32_t waited = unsent;
    decide(decision);
    drop_repeat(decision, waited);
    /* Only a frame that is sent needs its maps. Model 0 comes last, and stays in app_map. */
    while (decision->reason != APP_DROPPED && status == NCA_OK && model != app_models) {
        model--;
        if (model->blob == model[1].blob)
            app_finish(model, &result);
        else
            status = app_infer(model, &defaults, &result);
        decision->checksum = nca_crc32(decision->checksum, app_map, app_size * app_size);
    }
    return status;
}
