/* The board's half of the serial protocol. book/reference/serial.md defines it. */
#include "app.h"
#include "board.h"
#include "packet.h"

#define VERSION 1
#define CHUNK 224

enum { HELLO = 1, MODEL, WRITE, RUN, READ, CAPTURE, TRIAGE, WATCH, SETTINGS, CAMERA };
enum { FRAME, MAP };
typedef enum { OK, BAD_REQUEST, BAD_FRAME, BAD_MODEL, NO_CAMERA, NO_TRIAGE } status;

static uint8_t reply[PACKET_BODY];
static uint32_t replied;

/* Every number is a little-endian word, wherever it lies. */
static uint32_t word(const uint8_t *bytes, uint32_t index) {
    bytes += 4 * index;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static void put(uint32_t value) {
    for (int i = 0; i < 4; i++, value >>= 8) reply[replied++] = value;
}

static void put_long(uint64_t value) {
    put(value);
    put(value >> 32);
}

static void put_text(const char *text) {
    while (text && *text && replied < PACKET_BODY) reply[replied++] = *text++;
}

static uint32_t cells(void) { return app_size * app_size; }

static uint32_t frame_checksum(void) { return nca_crc32(0, app_frame, 3 * cells()); }

static status hello(void) {
    put(VERSION);
    put(app_size);
    put(app_model_count);
    put(board_mhz());
    return OK;
}

static status describe(uint32_t index) {
    if (index >= app_model_count) return BAD_REQUEST;
    const app_model *model = &app_models[index];
    put(model->status);
    put(nca_crc32(0, model->blob, model->bytes));
    put(model->status == NCA_OK ? model->nca.header->logit_scale : 0);
    put(model->verdict);
    put_long(model->portable_cycles);
    put_long(model->vector_cycles);
    put_text(model->name);
    return OK;
}

static status write_chunk(uint32_t offset, const uint8_t *bytes, uint32_t count) {
    if (offset > 3 * cells() || count > 3 * cells() - offset) return BAD_REQUEST;
    for (uint32_t i = 0; i < count; i++) app_frame[offset + i] = bytes[i];
    return OK;
}

static status run(const uint8_t *words) {
    const nca_options options = {word(words, 2), word(words, 3), word(words, 4),
                                 word(words, 5), word(words, 6), word(words, 7)};
    uint32_t index = word(words, 0);
    nca_run state;
    if (index >= app_model_count) return BAD_REQUEST;
    if (word(words, 1) != frame_checksum()) return BAD_FRAME;
    app_clear_spent();
    if (app_infer(&app_models[index], &options, &state) != NCA_OK) return BAD_MODEL;
    if (index == 0) board_show(app_frame, app_map, app_size);
    put(nca_crc32(0, app_map, cells()));
    put(app_spent.steps);
    put_long(app_spent.cycles);
    return OK;
}

static status read_chunk(uint32_t buffer, uint32_t offset) {
    const uint8_t *bytes = buffer == FRAME ? app_frame : (const uint8_t *)app_map;
    uint32_t end = buffer == FRAME ? 3 * cells() : cells();
    if (buffer > MAP || offset >= end) return BAD_REQUEST;
    for (uint32_t at = offset; at < end && at < offset + CHUNK; at++) reply[replied++] = bytes[at];
    return OK;
}

static status capture(void) {
    if (!board_capture(app_frame, app_size)) return NO_CAMERA;
    put(frame_checksum());
    return OK;
}

static status triage(uint32_t checksum, bool first) {
    app_decision decision;
    if (!app_triage_policy) return NO_TRIAGE;
    if (checksum != frame_checksum()) return BAD_FRAME;
    if (first) app_restart_triage();
    if (app_triage(&decision, false) != NCA_OK) return BAD_MODEL;
    put(decision.score);
    put(decision.reason);
    put(decision.backlog);
    put(decision.checksum);
    return OK;
}

static status watch(uint32_t checksum, bool first) {
    app_entry entry;
    if (checksum != frame_checksum()) return BAD_FRAME;
    if (first) app_restart_triage();
    if (app_watch(&entry) != NCA_OK) return BAD_MODEL;
    put(entry.decision.score);
    put(entry.decision.reason);
    put(entry.decision.backlog);
    put(entry.blood);
    put(app_spent.steps);
    put_long(app_spent.cycles);
    return OK;
}

static status settings(void) {
    const app_policy *policy = app_triage_policy;
    put(app_bleeding_threshold);
    if (!policy) return OK;
    put(policy->threshold);
    put(policy->before);
    put(policy->after);
    put(policy->heartbeat);
    put(0); /* `same`: firmware that drops some alarms as repeats has more than 0 here */
    put(policy->healthy_below);
    return OK;
}

static status describe_camera(void) {
    put(app_camera.state);
    put_text(app_camera.description);
    return OK;
}

static status answer(uint8_t command, const uint8_t *payload, uint32_t length) {
    if (command == HELLO) return hello();
    if (command == MODEL && length == 4) return describe(word(payload, 0));
    if (command == WRITE && length >= 4) return write_chunk(word(payload, 0), payload + 4, length - 4);
    if (command == RUN && length == 32) return run(payload);
    if (command == READ && length == 8) return read_chunk(word(payload, 0), word(payload, 1));
    if (command == CAPTURE && length == 0) return capture();
    if (command == TRIAGE && length == 8) return triage(word(payload, 0), word(payload, 1));
    if (command == WATCH && length == 8) return watch(word(payload, 0), word(payload, 1));
    if (command == SETTINGS && length == 0) return settings();
    if (command == CAMERA && length == 0) return describe_camera();
    return BAD_REQUEST;
}

void app_serve(uint8_t byte) {
    static uint32_t last_checksum;
    const uint8_t *request;
    uint32_t length = packet_take(byte, &request);
    if (length < 2 || request[0] & 0x80) return; /* the latter: our own reply, echoed by a tty */
    /* A repeated request gets the stored reply, so a slow run is not made twice. */
    uint32_t checksum = nca_crc32(0, request, length);
    if (!replied || checksum != last_checksum) {
        last_checksum = checksum;
        reply[0] = request[0] | 0x80;
        reply[1] = request[1];
        replied = 3;
        reply[2] = answer(request[0], request + 2, length - 2);
    }
    packet_send(reply, replied);
}
