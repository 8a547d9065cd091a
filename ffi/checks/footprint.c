/* The cases of footprint.py. A report runs from the task's bytes to its last tag. */
#include "bare.h"
#include "fixture.h"

#define PAINT 0xdeadbeefu

static fixture device;
static hushsum_hash hash;
static hushsum_task task;
static hushsum_round open_round;
static hushsum_report report;
static float slice[256];
static uint32_t written;

static int count_bytes(void *context, const uint8_t *bytes, size_t size) {
    (void)context, (void)bytes;
    written += size;
    return 0;
}

static uint32_t values;
static bool as_difference, scaled;
static uint8_t bits;
#ifdef FIXED_SCALES
static uint8_t scales = FIXED;
#else
static uint8_t scales = FOLLOWING;
#endif

static void send(void) {
    const hushsum_metric loss = {"loss", 0.25f};
    OK(hushsum_task_check(&task, device.task, device.task_size, &device.keys, &device.layout));
    OK(hushsum_round_check(&open_round, device.round, device.round_size));
    OK(hushsum_report_begin(&report, &task, &open_round, &device.options));
    for (uint32_t seen = 0; scaled && seen < values; seen += COUNT(slice))
        OK(hushsum_report_measure_f32(&report, slice, COUNT(slice)));
    for (uint32_t sent = 0; sent < values; sent += COUNT(slice)) {
        OK(as_difference ? hushsum_report_push_f32_difference(&report, slice, slice, COUNT(slice))
                         : hushsum_report_push_f32(&report, slice, COUNT(slice)));
    }
    OK(hushsum_report_finish(&report, &loss, 1));
}

static void hash_model(void) {
    hushsum_digest digest;
    OK(hushsum_hash_begin(&hash));
    OK(hushsum_hash_push(&hash, slice, sizeof slice));
    OK(hushsum_hash_finish(&hash, &digest));
}

static void derive_keys(void) {
    static hushsum_x25519_key secret, public_key, aggregators[2] = {{{9}}, {{4}}};
    OK(hushsum_keys_derive(&device.keys, &public_key, &secret, aggregators, 2));
}

/* The stack counts the frames of `work` and of the callbacks too. */
__attribute__((noipa)) static void measure(const char *name, void (*work)(void), size_t contexts) {
    volatile uint32_t *top, *word;
#ifdef __riscv
    __asm__ volatile("mv %0, sp" : "=r"(top));
#else
    __asm__ volatile("mov %0, sp" : "=r"(top));
#endif
    for (word = stack_bottom; word < top; word++) *word = PAINT;
    written = 0;
    trace_begin();
    work();
    trace_end();
    for (word = stack_bottom; *word == PAINT; word++) {}

    board_print("case ");
    board_print(name);
    print_number(" ", values, "");
    print_number(" ", written, "");
    print_number(" ", contexts, "");
    print_number(" ", (uint32_t)(top - word) * sizeof *word, "\n");
}

static void measure_report(const char *name, uint32_t segment_size, uint32_t max_weight) {
    plan wanted = {.aggregators = 2, .ring = RING_32, .with_loss = true, .values = values - 2};
    wanted.max_weight = max_weight, wanted.bits = bits;
    wanted.norm_bound = scaled ? 100000 : 0;
    wanted.scales = scaled ? FIXED : scales;
    make_fixture(&device, wanted);
    device.options.segment_size = segment_size;
    device.options.write = count_bytes;
    measure(name, send, sizeof task + sizeof open_round + sizeof report);
}

int main(void) {
    for (size_t i = 0; i < COUNT(slice); i++) slice[i] = (float)i / 16 - 8;
    measure("hash", hash_model, sizeof task + sizeof open_round + sizeof hash);
    measure("x25519", derive_keys, 0);
    values = 1024;
    measure_report("small", 4096, 0);
    values = 16384;
    measure_report("large", 4096, 0);
    measure_report("framed", 192, 0);
    measure_report("weighted", 4096, 100);
#ifndef FIXED_SCALES
    bits = 8;
    measure_report("compact", 4096, 0);
    bits = 0;
#endif
    scaled = true;
    measure_report("scaled", 4096, 0);
    scaled = false, as_difference = true;
    measure_report("difference", 4096, 0);
    scales = FIXED, as_difference = false;
    measure_report("fixed", 4096, 0);
    return 0;
}
