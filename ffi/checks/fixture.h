/* A device, its task and its round, written out byte by byte from docs/protocol.md. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include <stdbool.h>

#include "hushsum.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

/* Ends the program unless `call` returns `expected`. */
#define EXPECT(expected, call) expect(expected, call, __LINE__)
#define OK(call) EXPECT(HUSHSUM_OK, call)
#define CHECK(condition) OK(!(condition))

enum { RING_16, RING_32, RING_64 };
enum { FIXED, STATED, FOLLOWING };

typedef struct {
    uint8_t aggregators, ring, scales;
    /* Of a compact report; 0 for whole words. */
    uint8_t bits;
    /* Of the round's brief, which only a training at fixed scales lacks. A sum has `values` values.
     */
    uint8_t kind;
    bool stochastic, with_loss;
    uint32_t max_weight, norm_bound;
    /* Of the first tensor. The second has 2, and is a buffer unless there is a norm bound. */
    uint32_t values;
} plan;

/* Clips at 8, with 8 fractional bits. */
typedef struct {
    hushsum_keys keys;
    hushsum_tensor tensors[2];
    hushsum_layout layout;
    uint8_t task[264], round[80];
    size_t task_size, round_size;
    hushsum_report_options options;
} fixture;

/* The options have segments of 64 bytes, a nonce of sevens and no `write`. */
void make_fixture(fixture *made, plan wanted);

/* The pair key with aggregator number `index`. */
uint8_t *pair_key(hushsum_keys *keys, size_t index);

/* Writes their checksum. */
void seal_keys(hushsum_keys *keys);

void expect(hushsum_result expected, hushsum_result found, uint32_t line);
void print_number(const char *before, uint32_t number, const char *after);

/* The plugin counts and hashes what runs between these two. */
void trace_begin(void);
void trace_end(void);

#endif
