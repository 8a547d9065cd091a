/* Nonces without a random number generator: the number of this boot, and a count within it. */
#ifndef NONCE_H
#define NONCE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Saves the number of this boot. If that fails, the device must not take part. */
bool nonce_start(void);

/* A hushsum_nonce_fn. */
int nonce_next(void *context, uint8_t *nonce);

#ifdef __cplusplus
}
#endif

#endif
