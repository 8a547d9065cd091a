#include "fixture.h"

#include <string.h>

#include "board.h"

static uint8_t *fill(uint8_t *at, int byte, size_t size) {
    return (uint8_t *)memset(at, byte, size) + size;
}

static uint8_t *put(uint8_t *at, uint32_t number, size_t size) {
    for (size_t i = 0; i < size; i++) *at++ = (uint8_t)(number >> 8 * i);
    return at;
}

static uint8_t *put_prescales(uint8_t *at, uint32_t count) {
    return fill(put(at, 2 * count, 1), 0, 2 * count);
}

enum { SCALING = 5, COMPACT = 7 };

/* A critical extension, up to its `size` bytes. */
static uint8_t *put_extension(uint8_t *at, uint32_t id, uint32_t size) {
    return put(put(put(at, id, 2), 1, 1), size, 1);
}

static int sevens(void *context, uint8_t *nonce) {
    (void)context;
    memset(nonce, 7, HUSHSUM_NONCE_SIZE);
    return 0;
}

uint8_t *pair_key(hushsum_keys *keys, size_t index) { return &keys->bytes[18 + 64 * index + 32]; }

void seal_keys(hushsum_keys *keys) {
    uint32_t hash = 0x811c9dc5;
    for (size_t i = 0; i < 274; i++) hash = (hash ^ keys->bytes[i]) * 0x01000193;
    put(&keys->bytes[274], hash, 4);
}

static size_t write_task(uint8_t *task, plan wanted) {
    const uint32_t eight = 0x41000000;
    uint8_t *at = put(task, 1, 1);
    at = fill(at, 0x5a, 16); /* salt */
    at = put(at, 0, 1);      /* shares */
    at = put(at, wanted.aggregators, 1);
    for (int i = 0; i < wanted.aggregators; i++) at = fill(at, 0xa0 + i, 32);
    at = fill(at, 0xc0, 32); /* collector */
    at = fill(at, 0x1a, 32); /* layout */
    at = put(at, HUSHSUM_DELTA, 1);
    at = put(at, wanted.ring, 1);
    at = put(at, 8, 2); /* fractional bits */
    at = put(at, eight, 4);
    at = put(at, wanted.stochastic, 1);
    at = put(put(at, 2, 4), 3, 4); /* devices */
    at = put(put(at, wanted.max_weight, 4), wanted.norm_bound, 4);
    at = put(at, wanted.with_loss ? 9 : 0, 1);
    if (wanted.with_loss) at = put((uint8_t *)memcpy(at, "\4loss", 5) + 5, eight, 4);
    at = put_prescales(at, wanted.scales && wanted.with_loss ? 3 : 2);
    at = put(at, 5u * (wanted.scales != 0) + 5u * (wanted.bits != 0), 1);
    if (wanted.scales) at = put(put_extension(at, SCALING, 1), wanted.scales == FOLLOWING, 1);
    if (wanted.bits) at = put(put_extension(at, COMPACT, 1), wanted.bits, 1);
    return (size_t)(at - task);
}

static uint8_t *put_brief(uint8_t *at, plan wanted) {
    if (!wanted.scales && wanted.kind == HUSHSUM_TRAIN) return put(at, 0, 1);
    const bool is_sum = wanted.kind == HUSHSUM_SUM || wanted.kind == HUSHSUM_NOISY_SUM;
    const uint32_t names = is_sum ? 1 : wanted.kind == HUSHSUM_EVALUATE ? 9 : 0;
    const uint32_t prescales = wanted.kind == HUSHSUM_TRAIN ? 2u + wanted.with_loss : names != 0;
    const uint32_t size = 9 + names + 2 * prescales;
    at = put(put_extension(put(at, 4 + size, 1), SCALING, size), wanted.kind, 1);
    at = put(put(put(at, 2, 1), is_sum ? wanted.values : 0, 4), 0, 1); /* attempt, values, floats */
    at = (uint8_t *)memcpy(put(at, names, 1), is_sum ? "s" : "\4loss\0\0\0\x41", names) + names;
    return put_prescales(at, prescales);
}

void make_fixture(fixture *made, plan wanted) {
    memset(made, 0, sizeof *made);
    uint8_t *at = fill(put(put(made->keys.bytes, 1, 1), wanted.aggregators, 1), 0xde, 16);
    for (int i = 0; i < wanted.aggregators; i++) at = fill(fill(at, 0xa0 + i, 32), 0xb0 + i, 32);

    seal_keys(&made->keys);

    made->tensors[0] = (hushsum_tensor){wanted.values, HUSHSUM_TRAINED};
    made->tensors[1] = (hushsum_tensor){2, wanted.norm_bound ? HUSHSUM_TRAINED : HUSHSUM_BUFFER};
    made->layout = (hushsum_layout){.tensors = made->tensors, .count = 2};
    memset(&made->layout.digest, 0x1a, 32);
    made->task_size = write_task(made->task, wanted);

    at = fill(put(put(made->round, 1, 1), 5, 4), 0x30, 32); /* number, model */
    at = put(put(put(at, 0, 1), 1, 1), 42, 1);              /* shift, one byte of settings */
    made->round_size = (size_t)(put_brief(at, wanted) - made->round);
    made->options = (hushsum_report_options){.weight = 1, .segment_size = 64, .nonce = sevens};
    memset(&made->options.model, 0x30, 32);
}

void print_number(const char *before, uint32_t number, const char *after) {
    char digits[11] = "", *first = &digits[10];
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    board_print(before);
    board_print(first);
    board_print(after);
}

void expect(hushsum_result expected, hushsum_result found, uint32_t line) {
    if (found == expected) return;
    print_number("failed: line ", line, "");
    print_number(" gave ", found, "");
    print_number(" instead of ", expected, "\n");
    __builtin_trap();
}

__attribute__((noipa)) void trace_begin(void) { __asm__ volatile("" ::: "memory"); }
__attribute__((noipa)) void trace_end(void) { __asm__ volatile("" ::: "memory"); }
