/* The whole client's cases for footprint.py. Only its own calls count, and not the leader's. */
#include "bare.h"
#include "turn.h"

#define PAINT 0xdeadbeefu

static fixture device;
static uint8_t arena[ARENA(sizeof device.task)];
static float first[768], second[2];
static uint32_t values, deepest;
static volatile uint32_t *top;

static void paint(void) {
    volatile uint32_t *own;
#ifdef __riscv
    __asm__ volatile("mv %0, sp" : "=r"(own));
#else
    __asm__ volatile("mov %0, sp" : "=r"(own));
#endif
    for (volatile uint32_t *word = stack_bottom; word < own; word++) *word = PAINT;
    top = own;
    trace_begin();
}

static void look(void) {
    trace_end();
    volatile uint32_t *word = stack_bottom;
    while (*word == PAINT) word++;
    const uint32_t depth = (uint32_t)(top - word) * sizeof *word;
    if (depth > deepest) deepest = depth;
}

static void handle(const hushsum_event *event) {
    const hushsum_metric loss = {"loss", 0.25f};
    if (event->kind == HUSHSUM_MODEL) {
        OK(hushsum_client_store(&client, "first", first, values * sizeof(float)));
        OK(hushsum_client_store(&client, "second", second, sizeof second));
    } else if (event->kind == HUSHSUM_LEARN) {
        OK(hushsum_client_answer(&client, 1, &loss, 1));
    } else {
        OK(hushsum_client_give_f32(&client, "first", first, first, values));
        OK(hushsum_client_give_f32(&client, "second", second, second, 2));
    }
}

int main(void) {
    before_call = paint, after_call = look;
    for (values = 256; values <= COUNT(first); values += 512) {
        plan wanted = {.aggregators = 2, .ring = RING_32, .with_loss = true, .values = values};
#ifndef FIXED_SCALES
        wanted.scales = FOLLOWING;
#endif
        make_fixture(&device, wanted);
        const hushsum_config config = prepare_client(&device);
        const size_t size = ARENA(device.task_size);
        paint();
        OK(hushsum_client_start(&client, &config, arena, size));
        look();
        CHECK(run_turn(handle).has_reported);
        print_number("case client ", values, " 0");
        print_number(" ", (uint32_t)(sizeof client + size), "");
        print_number(" ", deepest, "\n");
    }
    return 0;
}
