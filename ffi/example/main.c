/* The firmware without an operating system. */
#include "board.h"
#include "keys.h" /* from `hushsum provision --c` */
#include "learner.h"

int main(void) {
    board_start();
    /* The one write to flash. Nothing is given away if it fails. */
    uint32_t boot = 0;
    port_load(&boot);
    port_save(++boot);

    hushsum_client *client = learner_start(&device_keys, boot);
    while (client) {
        const hushsum_event event = hushsum_client_next(client, port_millis());
        const uint32_t deadline = port_millis() + event.millis;
        learner_handle(&event);
        if (event.kind == HUSHSUM_SEND) {
            port_send(event.data, event.size);
        } else if (event.kind == HUSHSUM_WAIT) {
            const size_t size = port_receive(event.data, event.size, deadline);
            hushsum_client_receive(client, event.data, size, port_millis());
        } else if (event.kind == HUSHSUM_SLEEP) {
            while ((int32_t)(deadline - port_millis()) > 0) board_nap();
        }
    }
    return 1;
}
