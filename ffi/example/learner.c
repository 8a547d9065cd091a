/* A device that learns to tell speakers apart with its fleet, and lets nobody hear its recordings.
 */
#include "learner.h"

#include <string.h>

#include "board.h"
#include "layout.h" /* from `hushsum layout --c` */
#include "network.h"

static network published, trained;
static hushsum_client client;
static uint8_t arena[MODEL_ARENA_SIZE(PACKET_SIZE)];

static const recording recordings[] = {
#include "recordings.inc"
};
enum { RECORDINGS = sizeof recordings / sizeof recordings[0] };

static void say(hushsum_result result) {
    if (result == HUSHSUM_OK) return;
    board_print(hushsum_result_text(result));
    board_print("\n");
}

hushsum_client *learner_start(const hushsum_keys *keys, uint32_t boot) {
    const hushsum_config config = {
        .keys = keys, .spec = &model_spec, .packet_size = PACKET_SIZE, .boot = boot};
    const hushsum_result result = hushsum_client_start(&client, &config, arena, sizeof arena);
    say(result);
    return result == HUSHSUM_OK ? &client : NULL;
}

#ifdef REVEAL_UPDATES
/* Only so that the emulator's host can check each sum. A real device must not do this. */
static void reveal(uint32_t round, uint32_t weight, const network *model) {
    const struct {
        uint32_t round, weight;
    } head = {round, weight};
    board_print("trained ");
    for (size_t at = 0; at < sizeof head + sizeof *model; at++) {
        const uint8_t byte = at < sizeof head ? ((const uint8_t *)&head)[at]
                                              : ((const uint8_t *)model)[at - sizeof head];
        const char digits[] = {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15], 0};
        board_print(digits);
    }
    board_print("\n");
}
#else
#define reveal(round, weight, model)
#endif

static void learn(const hushsum_event *event) {
    float rate;
    /* This firmware's rounds have a learning rate as their settings. Without an answer it sits out.
     */
    if (event->size != sizeof rate) return;
    memcpy(&rate, event->data, sizeof rate);
    trained = published;
    const hushsum_metric loss = {"loss", network_train(&trained, recordings, RECORDINGS, rate)};
    reveal(event->round, RECORDINGS, &trained);
    hushsum_client_answer(&client, RECORDINGS, &loss, 1);
}

/* In any order. */
#define EACH_TENSOR(DO)                                                                            \
    DO("hidden.weight", hidden_weight);                                                            \
    DO("hidden.bias", hidden_bias);                                                                \
    DO("output.weight", output_weight);                                                            \
    DO("output.bias", output_bias)

#define STORE(name, array)                                                                         \
    hushsum_client_store(&client, name, published.array, sizeof published.array)
#define GIVE(name, array)                                                                          \
    hushsum_client_give_f32(&client, name, trained.array, published.array,                         \
                            sizeof trained.array / sizeof(float))

void learner_handle(const hushsum_event *event) {
    switch (event->kind) {
    case HUSHSUM_MODEL: EACH_TENSOR(STORE); break;
    case HUSHSUM_LEARN: learn(event); break;
    case HUSHSUM_VALUES: EACH_TENSOR(GIVE); break;
    case HUSHSUM_FINISHED: reveal(0, 0, &published); break;
    /* Whatever went wrong in any call comes here, and the client tries again by itself. */
    case HUSHSUM_SLEEP: say(event->result); break;
    }
}
