/* A device that learns to read digits with its fleet, and shows its own to nobody. */
#include <stdbool.h>
#include <string.h>

#include "board.h"
#include "keys.h"   /* from `hushsum provision --c` */
#include "layout.h" /* from `hushsum layout --c` */
#include "network.h"
#include "nonce.h"
#include "uplink.h"

static network published, trained;

static uint8_t task_bytes[MODEL_TASK_SIZE], round_bytes[MODEL_ROUND_SIZE];
static hushsum_task task;
static hushsum_round this_round;

static hushsum_brief brief;
/* The digest of `published`, as this device has computed it. */
static hushsum_digest held;

static hushsum_result fetch_round(const hushsum_news *news) {
    if (news->task_size > sizeof task_bytes || news->round_size > sizeof round_bytes ||
        news->model_size != sizeof published) {
        return HUSHSUM_ERROR_SHORT_BUFFER;
    }
    TRY(uplink_fetch(&news->task, task_bytes, news->task_size));
    TRY(hushsum_task_check(&task, task_bytes, news->task_size, &device_keys, &model_layout));
    TRY(hushsum_task_check_floor(&task, &model_floor));
    TRY(uplink_fetch(&news->round, round_bytes, news->round_size));
    TRY(hushsum_round_check(&this_round, round_bytes, news->round_size));
    return hushsum_round_brief(&this_round, &brief);
}

#define PASS(call, tensor)                                                                         \
    call(&report, trained.tensor, published.tensor, sizeof trained.tensor / sizeof(float))

/* In the layout's order. */
#define PASS_ALL(call)                                                                             \
    TRY(PASS(call, hidden_bias));                                                                  \
    TRY(PASS(call, hidden_weight));                                                                \
    TRY(PASS(call, output_bias));                                                                  \
    TRY(PASS(call, output_weight))

static uint32_t weight(void) {
    if (task.max_weight == 0) return 1;
    return network_examples() < task.max_weight ? network_examples() : task.max_weight;
}

static hushsum_result report_update(const hushsum_news *news, float loss) {
    static hushsum_report report;
    hushsum_report_options options = {
        .model = held,
        .weight = weight(),
        .segment_size = 4096,
        .clock = news->clock,
        .nonce = nonce_next,
        .write = uplink_write,
    };

    TRY(uplink_begin());
    TRY(hushsum_report_begin(&report, &task, &this_round, &options));
    PASS_ALL(hushsum_report_measure_f32_difference); /* for a task with a norm bound */
    PASS_ALL(hushsum_report_push_f32_difference);
    const hushsum_metric metrics[] = {{"loss", loss}};
    TRY(hushsum_report_finish(&report, metrics, 1));
    return uplink_end();
}

/* Only so that the emulator's host can check each sum. A real device must not do this. */
static void reveal(const void *secret, size_t size) {
    for (const uint8_t *byte = secret; size--; byte++) {
        const char digits[] = {"0123456789abcdef"[*byte >> 4], "0123456789abcdef"[*byte & 15], 0};
        board_print(digits);
    }
}

static void reveal_model(uint32_t examples, const network *model) {
    const uint32_t numbers[] = {this_round.number, examples};
    board_print("trained ");
    reveal(numbers, sizeof numbers);
    reveal(model, sizeof *model);
    board_print("\n");
}

/* The round that `trained` is for, which is also the answer to its repeats; 0 for none. */
static uint32_t trained_in;

static hushsum_result fetch_model(const hushsum_news *news) {
    trained_in = 0;
    return uplink_fetch_model(round_bytes, news->round_size, &published, sizeof published, &held);
}

static bool holds_the_model(void) { return memcmp(&held, &this_round.model, sizeof held) == 0; }

static hushsum_result take_part(const hushsum_news *news) {
    static float loss;
    float rate;
    TRY(fetch_round(news));
    /* This firmware only trains. It sends deltas, and its rounds' settings are a learning rate. */
    if (brief.kind != HUSHSUM_TRAIN || task.update != HUSHSUM_DELTA ||
        this_round.settings_size != sizeof rate) {
        return HUSHSUM_ERROR_BAD_TASK;
    }
    const bool is_repeat =
        trained_in && trained_in >= brief.first_round && trained_in <= this_round.number;
    if (!is_repeat || !holds_the_model()) {
        TRY(fetch_model(news));
        memcpy(&rate, this_round.settings, sizeof rate);
        trained = published;
        loss = network_train(&trained, rate);
        trained_in = this_round.number;
    }
    reveal_model(network_examples(), &trained);
    return report_update(news, loss);
}

static hushsum_result take_last_model(const hushsum_news *news) {
    TRY(fetch_round(news));
    if (holds_the_model()) return HUSHSUM_OK;
    TRY(fetch_model(news));
    reveal_model(0, &published);
    return HUSHSUM_OK;
}

int main(void) {
    board_start();
    if (!nonce_start()) return 1;
    for (;;) {
        hushsum_news news = {.poll_after = 1};
        hushsum_result result = uplink_poll(&device_keys, &model_layout, &news);
        if (result == HUSHSUM_OK && news.wanted == HUSHSUM_OK) result = take_part(&news);
        if (result == HUSHSUM_OK && news.wanted == HUSHSUM_NOTICE) result = take_last_model(&news);
        /* Whatever went wrong, the next poll says what to do now. */
        if (result != HUSHSUM_OK) {
            board_print(hushsum_result_text(result));
            board_print("\n");
        }
        const uint32_t since = port_millis();
        while (port_millis() - since < 1000 * news.poll_after + 100) board_nap();
    }
}
