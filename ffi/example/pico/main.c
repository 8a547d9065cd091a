/* The firmware on the Pico SDK. UART 1, on GP4 and GP5, goes to `hushsum relay`, and UART 0 is the
 * console. */
#include <stdio.h>

#include "hardware/uart.h"
#include "pico/rand.h"
#include "pico/stdlib.h"

#include "board.h"
#include "learner.h"

/* Where `hushsum provision --image uf2 --keys-at 0x101fe000` puts them, so one build serves every
 * device. */
#define KEYS ((const hushsum_keys *)0x101fe000)

/* The client is busy with one packet while the next comes, and the UART holds only 32 bytes. */
static volatile uint8_t received[2048];
static volatile size_t head, tail;

static void on_receive(void) {
    while (uart_is_readable(uart1)) received[head++ % sizeof received] = (uint8_t)uart_getc(uart1);
}

void board_start(void) {
    stdio_init_all();
    uart_init(uart1, 115200);
    gpio_set_function(4, GPIO_FUNC_UART);
    gpio_set_function(5, GPIO_FUNC_UART);
    irq_set_exclusive_handler(UART1_IRQ, on_receive);
    irq_set_enabled(UART1_IRQ, true);
    uart_set_irq_enables(uart1, true, false);
}

void board_nap(void) { sleep_ms(1); }
void board_serial_put(uint8_t byte) { uart_putc_raw(uart1, (char)byte); }
int board_serial_get(void) { return head == tail ? -1 : received[tail++ % sizeof received]; }
void board_print(const char *text) { printf("%s", text); }
uint32_t port_millis(void) { return to_ms_since_boot(get_absolute_time()); }

int main(void) {
    board_start();
    hushsum_client *client = learner_start(KEYS, get_rand_32());
    while (client) {
        const hushsum_event event = hushsum_client_next(client, port_millis());
        learner_handle(&event);
        if (event.kind == HUSHSUM_SEND) {
            port_send(event.data, event.size);
        } else if (event.kind == HUSHSUM_WAIT) {
            const size_t size = port_receive(event.data, event.size, port_millis() + event.millis);
            hushsum_client_receive(client, event.data, size, port_millis());
        } else if (event.kind == HUSHSUM_SLEEP) {
            sleep_ms(event.millis);
        }
    }
    return 1;
}
