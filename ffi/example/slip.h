/* Packets on the serial port, framed as in RFC 1055. They need no checksum: each has its tag. */
#ifndef SLIP_H
#define SLIP_H

#include <stddef.h>
#include <stdint.h>

void slip_send(const uint8_t *packet, size_t size);

/* The size of the next packet, or 0 if the line is silent once board_millis has passed `deadline`.
 */
size_t slip_receive(uint8_t *packet, size_t capacity, uint32_t deadline);

#endif
