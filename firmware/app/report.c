/* Text for a serial monitor, with no libc and no division. */
#include "app.h"
#include "board.h"

static void print(const char *text) {
    uint32_t length = 0;
    for (const volatile char *c = text; *c; c++) length++; /* volatile: or gcc calls strlen */
    if (length) board_write((const uint8_t *)text, length);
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

void app_report_sending(const app_decision *decision) {
    static const char *const reasons[] = {
        [APP_ALARM] = "alarm", [APP_CONTEXT] = "context", [APP_HEARTBEAT] = "heartbeat"};
    print("send: ");
    print(reasons[decision->reason]);
    print(", and earlier frames: ");
    print_number(decision->backlog);
    print("\r\n");
}
