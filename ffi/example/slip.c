/* Packets on the serial port, framed as in RFC 1055. They need no checksum: each has its tag. */
#include "board.h"

enum { END = 0xc0, ESCAPE = 0xdb, ESCAPED_END = 0xdc, ESCAPED_ESCAPE = 0xdd };

/* How long a packet that has started may pause. */
#define GAP_MILLIS 50

void port_send(const uint8_t *packet, size_t size) {
    board_serial_put(END);
    for (size_t i = 0; i < size; i++) {
        const uint8_t byte = packet[i];
        if (byte == END || byte == ESCAPE) board_serial_put(ESCAPE);
        board_serial_put(byte == END ? ESCAPED_END : byte == ESCAPE ? ESCAPED_ESCAPE : byte);
    }
    board_serial_put(END);
}

size_t port_receive(uint8_t *packet, size_t capacity, uint32_t deadline) {
    size_t size = 0;
    for (bool escaped = false;;) {
        int byte = board_serial_get();
        if (byte < 0) {
            if ((int32_t)(port_millis() - deadline) > 0) return 0;
            if (size == 0) board_nap();
        } else if (byte == END) {
            if (size) return size;
        } else if (byte == ESCAPE) {
            escaped = true;
        } else if (size < capacity) {
            if (escaped) byte = byte == ESCAPED_END ? END : ESCAPE;
            packet[size++] = (uint8_t)byte;
            escaped = false;
            deadline = port_millis() + GAP_MILLIS;
        }
    }
}
