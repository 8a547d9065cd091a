/* What the example needs of a board. */
#ifndef PORT_H
#define PORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

uint32_t port_millis(void);

/* It may lose the packet, but must not split it or join it to another. */
void port_send(const uint8_t *packet, size_t size);

/* The size of the next packet, or 0 if none has begun when port_millis passes `deadline`. */
size_t port_receive(uint8_t *packet, size_t capacity, uint32_t deadline);

/* A word that outlasts a power cut, and is set to 0 when the keys are written. Each returns whether
 * it worked. */
bool port_load(uint32_t *word);
bool port_save(uint32_t word);

#ifdef __cplusplus
}
#endif

#endif
