/* Text for a serial monitor, with no libc, on a core that cannot divide. */
#include "app.h"
#include "board.h"

/* A line goes out whole, since each write may wait for a host that is not listening. */
static void print(const char *text) {
    static uint8_t line[128];
    static uint32_t length;
    for (; *text; text++) {
        line[length++] = *text;
        if (*text == '\n' || length == sizeof line) board_write(line, length), length = 0;
    }
}

/* Long division, a bit at a time. */
static uint64_t divided(uint64_t number, uint32_t by) {
    uint64_t rest = 0;
    for (int bit = 0; bit < 64; bit++) {
        rest = rest << 1 | number >> 63;
        number <<= 1;
        if (rest >= by) rest -= by, number |= 1;
    }
    return number;
}

/* Double and add, a bit at a time, in decimal digits. */
static void print_number(uint64_t number) {
    char digits[21];
    int first = 19;
    digits[first] = '0';
    digits[20] = 0;
    for (int bit = 0; bit < 64; bit++, number <<= 1) {
        int carry = number >> 63;
        for (int at = 19; at >= first; at--) {
            int twice = 2 * (digits[at] - '0') + carry;
            carry = twice > 9;
            digits[at] = '0' + twice - 10 * carry;
        }
        if (carry) digits[--first] = '1';
    }
    print(digits + first);
}

void app_report_progress(const app_model *model, uint32_t step) {
    uint32_t steps = 0;
    for (int32_t i = 0; i < model->nca.header->levels; i++) steps += model->nca.level[i].steps;
    print(model->name);
    print(": self-check, step ");
    print_number(step);
    print(" of ");
    print_number(steps);
    print("\r\n");
}

void app_report_camera(void) {
    if (!app_camera.description) return;
    print("camera: ");
    print(app_camera.description);
    print("\r\n");
}

void app_report(const app_model *model) {
    static const char *const verdicts[] = {
        [APP_AGREED] = "vector kernels agree",
        [APP_DIFFERED] = "vector kernels DIFFER, using portable ones",
        [APP_CRASHED] = "restarted after a CRASH, using portable kernels",
    };
    print(model->name);
    print(": ");
    print(model->status == NCA_OK ? verdicts[model->verdict] : nca_message(model->status));
    if (model->status == NCA_OK && board_mhz()) {
        print("; cycles a frame at ");
        print_number(board_mhz());
        print(" MHz: portable ");
        print_number(model->portable_cycles);
        if (model->verdict != APP_CRASHED) {
            print(", vector ");
            print_number(model->vector_cycles);
        }
    }
    print("\r\n");
}

void app_report_frame(uint32_t number, const app_entry *entry) {
    static const char *const reasons[] = {
        [APP_DROPPED] = "dropped", [APP_ALARM] = "alarm",
        [APP_CONTEXT] = "context", [APP_HEARTBEAT] = "heartbeat"};
    int32_t score = entry->decision.score;
    print("frame ");
    print_number(number);
    print(": blood ");
    print_number(divided(100 * entry->blood, app_size * app_size));
    print("%, steps ");
    print_number(app_spent.steps);
    if (board_mhz()) {
        print(", ms ");
        print_number(divided(app_spent.cycles, 1000 * board_mhz()));
    }
    if (app_triage_policy) {
        print(score < 0 ? ", score -" : ", score ");
        print_number(score < 0 ? -score : score);
        print(", ");
        print(reasons[entry->decision.reason]);
        print(", backlog ");
        print_number(entry->decision.backlog);
    }
    print("\r\n");
}
