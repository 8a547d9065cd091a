/* What the programs in the guides leave to their readers, on a PC whose standard input and output
 * lead to a relay. */
#include "board.h"
#include "layout.h"

uint32_t millis(void) { return port_millis(); }
void radio_send(const uint8_t *packet, size_t size) { port_send(packet, size); }
size_t radio_receive(uint8_t *packet, size_t room, uint32_t wait_millis) {
    return port_receive(packet, room, port_millis() + wait_millis);
}

void sleep_millis(uint32_t duration) {
    for (const uint32_t start = port_millis(); port_millis() - start < duration;) board_nap();
}
void sleep_seconds(uint32_t seconds) { sleep_millis(1000 * seconds + 100); }

void log_text(const char *text) {
    board_print(text);
    board_print("\n");
}

float train(float *trained, const float *model) {
    for (size_t i = 0; i < MODEL_W_LEN; i++) trained[i] = model[i] + (float)i / 64;
    return 0.5f;
}
