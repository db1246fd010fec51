/* A QEMU plugin, built for the host, that counts the guest's instructions.
 *
 * It prints the count so far at each getpid. An instruction that traps ends its block, so it is
 * counted once. Debian ships no qemu-plugin.h, hence the declarations. capsulelib/device/toolchain.py
 * defines PLUGIN_VERSION, SYS_GETPID and UNCOUNTED_FROM.
 */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

struct qemu_plugin_tb;
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *, void (*)(unsigned, void *), int,
                                          void *);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t,
                                              void (*)(uint64_t, unsigned, int64_t, int64_t));

int qemu_plugin_version = PLUGIN_VERSION;
static uint64_t count;

static void on_block(unsigned cpu, void *instructions) { count += (uintptr_t)instructions; }

static void on_translation(uint64_t id, struct qemu_plugin_tb *block) {
    if (qemu_plugin_tb_vaddr(block) < UNCOUNTED_FROM)
        qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, 0,
                                             (void *)qemu_plugin_tb_n_insns(block));
}

static void on_system_call(uint64_t id, unsigned cpu, int64_t number, int64_t result) {
    if (number == SYS_GETPID) fprintf(stderr, "instructions %" PRIu64 "\n", count);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_system_call);
    return 0;
}
