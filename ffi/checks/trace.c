/* A QEMU plugin. For each run of instructions between the addresses `begin` and `end`, it prints
 * their number and a hash of every program counter and data address. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

/* Debian ships no header for plugins. These calls are the same from QEMU 7 to 10. */
typedef uint64_t plugin_id;
struct block;
struct instruction;
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct block *));
size_t qemu_plugin_tb_n_insns(const struct block *);
struct instruction *qemu_plugin_tb_get_insn(const struct block *, size_t);
uint64_t qemu_plugin_insn_vaddr(const struct instruction *);
void qemu_plugin_register_vcpu_insn_exec_cb(struct instruction *, void (*)(unsigned, void *), int,
                                            void *);
void qemu_plugin_register_vcpu_mem_cb(struct instruction *,
                                      void (*)(unsigned, uint32_t, uint64_t, void *), int, int,
                                      void *);
enum { NO_REGISTERS = 0, READS_AND_WRITES = 3 };

int qemu_plugin_version = QEMU_MAJOR < 9 ? 1 : 2;

static uint64_t begin, end, count, hash;

/* Each step is a bijection of the hash, so one differing address always shows. */
static void mix(uint64_t address) {
    hash = (hash ^ address) * 0x9e3779b97f4a7c15u;
    hash ^= hash >> 29;
}

static void executed(unsigned cpu, void *address) {
    (void)cpu;
    if ((uintptr_t)address == begin) count = hash = 0;
    if ((uintptr_t)address == end)
        fprintf(stderr, "trace %" PRIu64 " %016" PRIx64 "\n", count, hash);
    count++;
    mix((uintptr_t)address);
}

static void accessed(unsigned cpu, uint32_t kind, uint64_t address, void *nothing) {
    (void)cpu, (void)kind, (void)nothing;
    mix(address);
}

static void translated(plugin_id id, struct block *block) {
    (void)id;
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
        struct instruction *instruction = qemu_plugin_tb_get_insn(block, i);
        void *address = (void *)(uintptr_t)qemu_plugin_insn_vaddr(instruction);
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, executed, NO_REGISTERS, address);
        qemu_plugin_register_vcpu_mem_cb(instruction, accessed, NO_REGISTERS, READS_AND_WRITES,
                                         NULL);
    }
}

int qemu_plugin_install(plugin_id id, const void *info, int argc, char **argv) {
    (void)info;
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    const bool given = argc == 2 && sscanf(argv[0], "begin=%" SCNx64, &begin) == 1 &&
                       sscanf(argv[1], "end=%" SCNx64, &end) == 1;
    return given ? 0 : -1;
}
