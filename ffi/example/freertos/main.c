/* The firmware under FreeRTOS. One task receives packets into a queue, and one of lower priority is
 * the client. */
#include "FreeRTOS.h"
#include "queue.h"
#include "task.h"

#include "bare.h"
#include "keys.h" /* from `hushsum provision --c` */
#include "learner.h"

/* The client's stack, in words, has room for the training too. */
enum { QUEUED = 8, CLIENT_STACK = 768, RECEIVER_STACK = 256 };

typedef struct {
    size_t size;
    uint8_t bytes[PACKET_SIZE];
} packet;

static QueueHandle_t packets;

static void receive(void *unused) {
    (void)unused;
    for (packet next;;) {
        next.size = port_receive(next.bytes, sizeof next.bytes, port_millis() + 1000);
        /* If the queue is full the packet is lost, and the client asks again. */
        if (next.size) xQueueSend(packets, &next, 0);
    }
}

static void take_part(void *unused) {
    (void)unused;
    hushsum_client *client = learner_start(&device_keys, 0);
    if (!client) crash();
    for (packet next;;) {
        const hushsum_event event = hushsum_client_next(client, port_millis());
        learner_handle(&event);
        if (event.kind == HUSHSUM_SEND) {
            port_send(event.data, event.size);
        } else if (event.kind == HUSHSUM_WAIT &&
                   xQueueReceive(packets, &next, pdMS_TO_TICKS(event.millis))) {
            hushsum_client_receive(client, next.bytes, next.size, port_millis());
        } else if (event.kind == HUSHSUM_SLEEP) {
            vTaskDelay(pdMS_TO_TICKS(event.millis));
        }
    }
}

int main(void) {
    static uint8_t room[QUEUED * sizeof(packet)];
    static StackType_t client_stack[CLIENT_STACK], receiver_stack[RECEIVER_STACK];
    static StaticQueue_t queue;
    static StaticTask_t client, receiver;
    board_start();
    packets = xQueueCreateStatic(QUEUED, sizeof(packet), room, &queue);
    xTaskCreateStatic(receive, "receiver", RECEIVER_STACK, NULL, 2, receiver_stack, &receiver);
    xTaskCreateStatic(take_part, "hushsum", CLIENT_STACK, NULL, 1, client_stack, &client);
    vTaskStartScheduler();
    return 1;
}

uint32_t port_millis(void) { return xTaskGetTickCount(); }

void board_nap(void) { vTaskDelay(1); }

/* The scheduler starts its own clock. */
void start_systick(uint32_t hertz) { (void)hertz; }

void vApplicationIdleHook(void) { __asm__ volatile("wfi"); }

void vApplicationStackOverflowHook(TaskHandle_t task, char *name) {
    (void)task, (void)name;
    crash();
}
