/* The C client's own calls. host/tests/library/client has the client against real aggregators.
 */
#include <string.h>

#include "board.h"
#include "turn.h"

enum { N = 70 };

static fixture device;
static hushsum_config config;
static uint8_t arena[ARENA(sizeof device.task)];
static float first[N], second[2], trained[N];
static const hushsum_metric loss = {"loss", 0.5f};
static uint32_t seen;
static void (*slip)(const hushsum_event *);

static hushsum_result start(void) {
    return hushsum_client_start(&client, &config, arena, ARENA(device.task_size));
}

static void as_usual(const hushsum_event *event) {
    seen |= 1u << event->kind;
    if (slip) slip(event);
    if (event->kind == HUSHSUM_MODEL) {
        hushsum_client_store(&client, "second", second, sizeof second);
        hushsum_client_store(&client, "first", first, sizeof first);
    } else if (event->kind == HUSHSUM_LEARN || event->kind == HUSHSUM_TRY) {
        CHECK(event->round == 5 && event->size == 1 && event->data[0] == 42);
        hushsum_client_answer(&client, 3, &loss, 1);
    } else if (event->kind == HUSHSUM_VALUES) {
        hushsum_client_give_i64(&client, "second", (const int64_t[]){1, 2}, 2);
        hushsum_client_give_f32(&client, "first", trained, first, N);
    }
}

static void set_up(uint8_t kind) {
    make_fixture(&device, (plan){.aggregators = 2,
                                 .ring = RING_32,
                                 .scales = FOLLOWING,
                                 .kind = kind,
                                 .with_loss = true,
                                 .values = N});
    config = prepare_client(&device);
    memset(first, 0, sizeof first);
    seen = 0, slip = NULL;
}

static void expect_a_report(void) {
    const hushsum_event sleep = run_turn(as_usual);
    OK(sleep.result);
    CHECK(sleep.has_reported == 1 && sleep.millis == 3100);
}

static void a_round_takes_six_calls(void) {
    OK(start());
    expect_a_report();
    CHECK(seen == (1u << HUSHSUM_MODEL | 1u << HUSHSUM_LEARN | 1u << HUSHSUM_VALUES));
    CHECK(memcmp(&first[N - 1], "<<<<", 4) == 0 && memcmp(second, "<<<<<<<<", 8) == 0);
}

static void give_a_sum(const hushsum_event *event) {
    if (event->kind != HUSHSUM_SUMMANDS) return;
    CHECK(event->count == N && event->size == 1 && event->data[0] == 's');
    OK(hushsum_client_give_f32(&client, "s", trained, NULL, N));
}

static void other_rounds_have_their_own_events(void) {
    const uint32_t kinds[][2] = {{HUSHSUM_EVALUATE, HUSHSUM_TRY},
                                 {HUSHSUM_SUM, HUSHSUM_SUMMANDS},
                                 {HUSHSUM_DONE, HUSHSUM_FINISHED}};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        set_up((uint8_t)kinds[i][0]);
        slip = give_a_sum;
        OK(start());
        const hushsum_event sleep = run_turn(as_usual);
        CHECK(!sleep.result && sleep.has_reported == (i < 2) &&
              (seen & ~(1u << HUSHSUM_MODEL)) == 1u << kinds[i][1]);
    }
    seen = 0;
    CHECK(!run_turn(as_usual).result && seen == 0);
}

static void take_a_piece(const hushsum_event *event) {
    if (event->kind != HUSHSUM_PIECE) return;
    memcpy((uint8_t *)(strcmp(event->name, "first") ? second : first) + event->offset, event->data,
           event->size);
}

static void the_model_can_come_in_pieces(void) {
    config.in_pieces = 1, slip = take_a_piece;
    OK(start());
    expect_a_report();
    CHECK(!(seen & 1u << HUSHSUM_MODEL) && memcmp(&first[N - 1], "<<<<", 4) == 0);
}

static int idle_aes(const uint8_t *key, uint8_t *blocks) { return (void)key, (void)blocks, 0; }

static int x25519_without_clamping(uint8_t *product, const uint8_t *secret, const uint8_t *point) {
    uint8_t other[32];
    memcpy(other, secret, sizeof other);
    other[1] ^= secret[0] & 7;
    return probe_x25519(product, other, point);
}

static void engines_are_used_if_they_give_the_known_answers(void) {
    config.aes = idle_aes;
    EXPECT(HUSHSUM_ERROR_ENGINE, start());
    config.aes = probe_aes, config.sha256 = sha256_engine;
    OK(start());
    expect_a_report();

    static const hushsum_x25519_key secret = {{1, 2, 3}}, aggregators[2] = {{{9}}, {{4}}};
    static hushsum_keys keys[2];
    hushsum_x25519_key public_keys[2];
    EXPECT(HUSHSUM_ERROR_ENGINE, hushsum_keys_derive_on(x25519_without_clamping, keys, public_keys,
                                                        &secret, aggregators, 2));
    OK(hushsum_keys_derive_on(probe_x25519, &keys[0], &public_keys[0], &secret, aggregators, 2));
    OK(hushsum_keys_derive(&keys[1], &public_keys[1], &secret, aggregators, 2));
    CHECK(!memcmp(&keys[0], &keys[1], sizeof keys[0]) &&
          !memcmp(&public_keys[0], &public_keys[1], 32));
}

static void check_new_keys(const hushsum_event *event) {
    CHECK(event->kind == HUSHSUM_NEW_KEYS && event->size == sizeof device.keys &&
          event->data[18] == 0xee);
}

static void a_ticket_gives_the_leaders_new_key(void) {
    OK(start());
    the_leader.new_key = 0xee, slip = check_new_keys;
    CHECK(run_turn(as_usual).millis == 100 && run_turn(as_usual).millis == 100 && seen);
    EXPECT(HUSHSUM_NOT_ON_ROSTER, run_turn(as_usual).result);
    the_leader.new_key = 0xef;
    OK(run_turn(as_usual).result);
    EXPECT(HUSHSUM_OLD_KEYS, run_turn(as_usual).result);
}

static void with_a_null_name(const hushsum_event *event) {
    if (event->kind == HUSHSUM_VALUES) hushsum_client_give_f32(&client, NULL, trained, first, N);
}

static void with_no_base(const hushsum_event *event) {
    if (event->kind == HUSHSUM_VALUES) hushsum_client_give_f32(&client, "first", trained, NULL, N);
}

static void too_early(const hushsum_event *event) {
    if (event->kind == HUSHSUM_MODEL) hushsum_client_answer(&client, 1, &loss, 1);
}

static void ignore(const hushsum_event *event) { (void)event; }

static void a_mistake_whose_result_is_ignored_comes_again_with_the_sleep(void) {
    OK(start());
    EXPECT(HUSHSUM_ERROR_TENSOR, run_turn(ignore).result);
    slip = with_a_null_name;
    EXPECT(HUSHSUM_ERROR_POINTER, run_turn(as_usual).result);
    slip = with_no_base;
    EXPECT(HUSHSUM_ERROR_BASE, run_turn(as_usual).result);
    slip = too_early;
    EXPECT(HUSHSUM_ERROR_ORDER, run_turn(as_usual).result);
    slip = NULL;
    expect_a_report();
}

static void a_client_that_has_not_started_only_sleeps(void) {
    EXPECT(HUSHSUM_ERROR_SHORT_BUFFER,
           hushsum_client_start(&client, &config, arena, ARENA(device.task_size) - 1));
    EXPECT(HUSHSUM_ERROR_ORDER, run_turn(as_usual).result);
    EXPECT(HUSHSUM_ERROR_POINTER, hushsum_client_next(NULL, 0).result);
    EXPECT(HUSHSUM_ERROR_POINTER, hushsum_client_start(&client, NULL, arena, sizeof arena));
    device.keys.bytes[60] ^= 1;
    EXPECT(HUSHSUM_ERROR_KEYS, start());
    device.keys.bytes[60] ^= 1;
    OK(start());
    OK(hushsum_client_wipe(&client));
    for (size_t i = 0; i < sizeof client; i++) CHECK(((const uint8_t *)&client)[i] == 0);
}

static int discard(void *context, const uint8_t *bytes, size_t size) {
    return (void)context, (void)bytes, (void)size, 0;
}

/* The task gets extension 9 for one frozen tensor. */
static void freeze(const hushsum_frozen *tensor) {
    uint8_t *end = &device.task[device.task_size], name[32];
    end[-6] += 36;
    memcpy(end, "\x09\0\0\x20", 4);
    sha256_engine((const uint8_t *)tensor->name, strlen(tensor->name), name);
    sha256_engine(name, sizeof name, NULL);
    sha256_engine(tensor->bytes, tensor->size, end + 4);
    device.task_size += 36;
    config = prepare_client(&device);
}

static void both_layers_refuse_other_frozen_tensors_and_values_out_of_place(void) {
    static hushsum_task task;
    static hushsum_round round;
    static hushsum_report report;
    const hushsum_frozen right = {"body", "abc", 3}, wrong = {"body", "abd", 3};
    freeze(&right);
    EXPECT(HUSHSUM_ERROR_WRONG_FROZEN, start());
    config.frozen = &right, config.frozen_count = 1;
    OK(start());

    device.options.write = discard;
    memcpy(&device.options.model, &device.round[5], 32);
    OK(hushsum_round_check(&round, device.round, device.round_size));
    OK(hushsum_task_check(&task, device.task, device.task_size, &device.keys, &device.layout));
    OK(hushsum_task_check_frozen(&task, &right, 1));
    const size_t slips[][3] = {{0, 1, 2}, {0, 0, 2}, {1, 0, N}, {1, 1, 2}, {N, 2, 1}};
    for (size_t i = 0; i < COUNT(slips); i++) {
        OK(hushsum_report_begin(&report, &task, &round, &device.options));
        OK(hushsum_report_expect(&report, 0, N));
        OK(hushsum_report_push_f32(&report, trained, slips[i][0]));
        if (slips[i][0] == N) OK(hushsum_report_expect(&report, 1, 2));
        EXPECT(HUSHSUM_ERROR_TENSOR, hushsum_report_expect(&report, slips[i][1], slips[i][2]));
        EXPECT(HUSHSUM_ERROR_ORDER, hushsum_report_push_f32(&report, trained, 1));
    }
    EXPECT(HUSHSUM_ERROR_WRONG_FROZEN, hushsum_task_check_frozen(&task, &wrong, 1));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_report_begin(&report, &task, &round, &device.options));
}

int main(void) {
    void (*const tests[])(void) = {
        a_round_takes_six_calls,
        other_rounds_have_their_own_events,
        the_model_can_come_in_pieces,
        engines_are_used_if_they_give_the_known_answers,
        a_ticket_gives_the_leaders_new_key,
        a_mistake_whose_result_is_ignored_comes_again_with_the_sleep,
        a_client_that_has_not_started_only_sleeps,
        both_layers_refuse_other_frozen_tensors_and_values_out_of_place,
    };
    for (size_t i = 0; i < COUNT(tests); i++) set_up(HUSHSUM_TRAIN), tests[i]();
    print_number("", COUNT(tests), " tests passed\n");
    return 0;
}
