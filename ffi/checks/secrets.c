#include "secrets.h"

#include <string.h>

#ifdef __linux__
#include <valgrind/memcheck.h>
#else
#define VALGRIND_MAKE_MEM_UNDEFINED(memory, size) ((void)(memory), (size))
#define VALGRIND_MAKE_MEM_DEFINED VALGRIND_MAKE_MEM_UNDEFINED
#define VALGRIND_COUNT_ERRORS 0
#endif

int secret_kind;

static uint64_t next(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state ^ state >> 33;
}

void mark_public(void *memory, size_t size) { (void)VALGRIND_MAKE_MEM_DEFINED(memory, size); }
void mark_secret(void *memory, size_t size) { (void)VALGRIND_MAKE_MEM_UNDEFINED(memory, size); }

uint32_t valgrind_errors(void) { return (uint32_t)VALGRIND_COUNT_ERRORS; }

void secret_bytes(void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        ((uint8_t *)bytes)[i] = secret_kind == ZEROS     ? 0
                                : secret_kind == CLIPPED ? 0xff
                                                         : (uint8_t)next();
    }
    mark_secret(bytes, size);
}

uint32_t secret_number(uint32_t most) {
    uint32_t number = secret_kind == ZEROS     ? 0
                      : secret_kind == CLIPPED ? most
                                               : (uint32_t)(next() % most);
    mark_secret(&number, sizeof number);
    return number;
}

static uint64_t float_bits(unsigned fraction_bits, unsigned exponent_bits) {
    const uint64_t one = 1, bias = (one << (exponent_bits - 1)) - 1;
    uint64_t fraction = next() & ((one << fraction_bits) - 1), field = 0;
    switch (secret_kind) {
    case ZEROS: fraction = 0; break;
    case SUBNORMALS: fraction >>= next() % fraction_bits; break;
    case TIES: /* From 1 to 2, and an odd number of halves of 2^-8. */
        field = bias;
        fraction = (fraction >> (fraction_bits - 9) | 1) << (fraction_bits - 9);
        break;
    case CLIPPED: field = bias + 4 + next() % 50; break;
    case SMALL: field = bias - next() % 12; break;
    default: field = next() % (bias + 60);
    }
    return ((next() & 1) << exponent_bits | field) << fraction_bits | fraction;
}

void secret_floats(float *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = (uint32_t)float_bits(23, 8);
        memcpy(&values[i], &bits, sizeof bits);
    }
    mark_secret(values, count * sizeof *values);
}

void secret_doubles(double *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = float_bits(52, 11);
        memcpy(&values[i], &bits, sizeof bits);
    }
    mark_secret(values, count * sizeof *values);
}
