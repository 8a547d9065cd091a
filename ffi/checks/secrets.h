/* Secrets of several kinds. Under Valgrind each is marked as undefined. */
#ifndef SECRETS_H
#define SECRETS_H

#include <stddef.h>
#include <stdint.h>

enum { ZEROS, SUBNORMALS, TIES, CLIPPED, SMALL, ANY, KINDS };

extern int secret_kind;

void mark_secret(void *memory, size_t size);
void mark_public(void *memory, size_t size);

/* All zeros, all ones, or random, by the kind. */
void secret_bytes(void *bytes, size_t size);

/* Of either sign, and under 2^60. The ties and the clipping are those of fixture.h. */
void secret_floats(float *values, size_t count);
void secret_doubles(double *values, size_t count);

/* From 0 to `most`. */
uint32_t secret_number(uint32_t most);

/* How many errors Valgrind has found; 0 without it. */
uint32_t valgrind_errors(void);

#endif
