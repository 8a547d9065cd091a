/* Runs each case on every kind of secret, between trace_begin and trace_end. constant_time.py
 * compares the traces, or reads how many errors Valgrind found. */
#include <string.h>

#include "board.h"
#include "fixture.h"
#include "secrets.h"
#include "turn.h"

/* See probe/src/lib.rs. */
void probe_encoder(const uint64_t secrets[16]);
void probe_rings(const uint64_t secrets[16]);
void probe_aggregator(const uint64_t secrets[16]);
size_t probe_leader(const uint8_t pair[32], uint8_t packet[HUSHSUM_PACKET_SIZE], size_t size);
void probe_planted_branch(const uint64_t secrets[16]);
uint8_t probe_planted_look_up(const uint64_t secrets[16]);

enum { N = 20, PUSHES = 6 };

static fixture device;
static hushsum_task task;
static hushsum_round this_round;
static hushsum_report report;
static hushsum_link link;

static float floats[2][N], scale;
static double doubles[2][N], bit_patterns[16];
static int8_t bytes[2][N], zero_point;
static int64_t integers[2];
static uint64_t words[4][16];
static hushsum_seed seeds[4];

static int discard(void *context, const uint8_t *written, size_t size) {
    (void)context, (void)written, (void)size;
    return 0;
}

static void choose_secrets(plan wanted) {
    wanted.values = PUSHES * N;
    make_fixture(&device, wanted);
    for (size_t i = 0; i < wanted.aggregators; i++) secret_bytes(pair_key(&device.keys, i), 32);
    seal_keys(&device.keys);
    if (wanted.max_weight) device.options.weight = 1 + secret_number(wanted.max_weight - 1);
    device.options.write = discard;
    OK(hushsum_task_check(&task, device.task, device.task_size, &device.keys, &device.layout));
    OK(hushsum_round_check(&this_round, device.round, device.round_size));

    for (size_t i = 0; i < 2; i++) secret_floats(floats[i], N), secret_doubles(doubles[i], N);
    secret_floats(&scale, 1);
    secret_bytes(bytes, sizeof bytes);
    secret_bytes(&zero_point, sizeof zero_point);
    secret_bytes(integers, sizeof integers);
    secret_bytes(words, sizeof words);
    secret_bytes(seeds, sizeof seeds);
    /* The probe's encoder takes the top bits of each: half are floats, and half doubles. */
    secret_doubles(bit_patterns, 16);
    for (size_t i = 0; i < 8; i++) memcpy((uint8_t *)&bit_patterns[i] + 4, &floats[0][i], 4);
}

static void measure(void) {
    OK(hushsum_report_measure_f32(&report, floats[0], N));
    OK(hushsum_report_measure_f64(&report, doubles[0], N));
    OK(hushsum_report_measure_i8(&report, bytes[0], N, scale, zero_point));
    OK(hushsum_report_measure_f32_difference(&report, floats[0], floats[1], N));
    OK(hushsum_report_measure_f64_difference(&report, doubles[0], doubles[1], N));
    OK(hushsum_report_measure_i8_difference(&report, bytes[0], bytes[1], N, scale));
    OK(hushsum_report_measure_f32(&report, floats[1], 2));
}

static void send_report(bool scaled) {
    const hushsum_metric loss = {"loss", floats[1][0]};
    uint32_t clipped;
    OK(hushsum_report_begin(&report, &task, &this_round, &device.options));
    if (scaled) measure();
    OK(hushsum_report_expect(&report, 0, PUSHES * N));
    OK(hushsum_report_push_f32(&report, floats[0], N));
    OK(hushsum_report_push_f64(&report, doubles[0], N));
    OK(hushsum_report_push_i8(&report, bytes[0], N, scale, zero_point));
    OK(hushsum_report_push_f32_difference(&report, floats[0], floats[1], N));
    OK(hushsum_report_push_f64_difference(&report, doubles[0], doubles[1], N));
    OK(hushsum_report_push_i8_difference(&report, bytes[0], bytes[1], N, scale));
    if (device.tensors[1].role == HUSHSUM_BUFFER) {
        OK(hushsum_report_push_i64(&report, integers, 2));
    } else {
        OK(hushsum_report_push_f32(&report, floats[1], 2));
    }
    OK(hushsum_report_clipped(&report, &clipped));
    OK(hushsum_report_finish(&report, &loss, 1));
}

static void whole_report(void) { send_report(false); }

static void scaled_report(void) { send_report(true); }

static void answer_without_a_model(void) {
    const hushsum_metric loss = {"loss", floats[1][0]};
    hushsum_brief brief;
    OK(hushsum_round_brief(&this_round, &brief));
    OK(hushsum_report_begin(&report, &task, &this_round, &device.options));
    for (size_t sent = 0; sent < brief.values; sent += 2 * N) {
        OK(hushsum_report_push_f32_difference(&report, floats[0], floats[1], N));
        OK(hushsum_report_push_i64(&report, (const int64_t *)words[0], N / 2));
        OK(hushsum_report_push_f64(&report, doubles[0], N / 2));
    }
    OK(hushsum_report_finish(&report, &loss, 1));
}

/* Which value of a block was not finite stays secret. */
static void failed_report(void) {
    OK(hushsum_report_begin(&report, &task, &this_round, &device.options));
    EXPECT(HUSHSUM_ERROR_NOT_FINITE, hushsum_report_push_f32(&report, floats[0], N));
    OK(hushsum_report_wipe(&report));
    EXPECT(HUSHSUM_ERROR_NOT_FINITE, hushsum_fixed_encode_f32(words[0], floats[0], 16, 1, 1));
}

static void hash(void) {
    static hushsum_hash context;
    hushsum_digest digest;
    OK(hushsum_hash_begin(&context));
    OK(hushsum_hash_push(&context, words, 300));
    OK(hushsum_hash_finish(&context, &digest));
}

/* Only its known answer needs the curve. */
static int copy_the_secret(uint8_t *product, const uint8_t *secret, const uint8_t *point) {
    const bool is_known = point[0] == 2;
    memcpy(product, is_known ? (const uint8_t *)"\x04\x7f\x03\x91\x21\x18\x50\x37" : secret,
           is_known ? 8 : 32);
    product[31] = 1;
    return 0;
}

static void derive_keys(void) {
    static const hushsum_x25519_key aggregators[2] = {{{9}}, {{4}}};
    hushsum_x25519_key secret, public_key;
    memcpy(&secret, seeds, sizeof secret);
    OK(hushsum_keys_derive(&device.keys, &public_key, &secret, aggregators, 2));
}

static void derive_keys_on_an_engine(void) {
    static const hushsum_x25519_key aggregators[2] = {{{9}}, {{4}}};
    hushsum_x25519_key secret, public_key;
    memcpy(&secret, seeds, sizeof secret);
    OK(hushsum_keys_derive_on(copy_the_secret, &device.keys, &public_key, &secret, aggregators, 2));
}

static void ask_leader(void) {
    uint8_t packet[HUSHSUM_PACKET_SIZE] = {0};
    size_t size;
    OK(hushsum_link_transmit(&link, packet, sizeof packet, &size));
    size = probe_leader(pair_key(&device.keys, 0), packet, size);
    packet[size - 1] ^= 1;
    EXPECT(HUSHSUM_STRAY, hushsum_link_receive(&link, packet, size));
    packet[size - 1] ^= 1;
    OK(hushsum_link_receive(&link, packet, size));
}

static int send_frames(void *context, const uint8_t *written, size_t size) {
    (void)context;
    for (size_t taken; size; written += taken, size -= taken) {
        OK(hushsum_link_write(&link, written, size, &taken));
        if (taken < size) ask_leader();
    }
    return 0;
}

static void follow_poll(void) {
    static uint8_t buffer[100];
    hushsum_news news;
    OK(hushsum_link_timeout(&link));
    ask_leader();
    OK(hushsum_link_news(&link, &news));
    OK(hushsum_link_fetch(&link, &news.task, 60, buffer, sizeof buffer));
    ask_leader();
    OK(hushsum_link_status(&link));
    OK(hushsum_link_upload(&link, buffer, sizeof buffer));
    device.options.write = send_frames;
    whole_report();
    OK(hushsum_link_end(&link));
}

static void exchanges(void) {
    OK(hushsum_link_poll_latest(&link, &device.keys, &device.layout, device.options.nonce, NULL));
    OK(hushsum_link_poll(&link, &device.keys, &device.layout, device.options.nonce, NULL));
    follow_poll();
}

static void radio_exchanges(void) {
    const hushsum_radio radio = {.packet_size = 111, .burst = 1};
    OK(hushsum_link_poll_radio(&link, &radio, &device.keys, &device.layout, device.options.nonce,
                               NULL));
    follow_poll();
}

static void give_secrets(const hushsum_event *event) {
    static float model[N], buffer[2];
    const hushsum_metric loss = {"loss", floats[1][0]};
    if (event->kind == HUSHSUM_MODEL) {
        OK(hushsum_client_store(&client, "first", model, sizeof model));
        OK(hushsum_client_store(&client, "second", buffer, sizeof buffer));
    } else if (event->kind == HUSHSUM_LEARN) {
        OK(hushsum_client_answer(&client, device.options.weight, &loss, 1));
        /* As if it trained in place. */
        memcpy(model, floats[1], sizeof model);
    } else if (event->kind == HUSHSUM_VALUES && device.tensors[1].role == HUSHSUM_BUFFER) {
        OK(hushsum_client_give_f32(&client, "first", floats[0], floats[1], N));
        OK(hushsum_client_give_i64(&client, "second", integers, 2));
    } else if (event->kind == HUSHSUM_VALUES) {
        OK(hushsum_client_give_i8(&client, "first", bytes[0], bytes[1], N, scale, zero_point));
        OK(hushsum_client_give_f64(&client, "second", doubles[0], doubles[1], 2));
    }
}

static uint8_t arena[ARENA(sizeof device.task)];

/* It is public, though it travels under a secret keystream. It lies after the packet. */
static void publish_round(void) { mark_public(&arena[PACKET], device.round_size); }

/* A report, another after the round has changed, and a ticket. */
static void client_turns(bool has_engines) {
    after_chunk = publish_round;
    device.tensors[0].len = N;
    hushsum_config config = prepare_client(&device);
    if (has_engines) config.aes = probe_aes, config.sha256 = sha256_engine;
    OK(hushsum_client_start(&client, &config, arena, sizeof arena));
    CHECK(run_turn(give_secrets).has_reported);
    device.round[1] += 9;
    CHECK(run_turn(give_secrets).has_reported);
    the_leader.new_key = 0xee;
    for (int turn = 0; turn < 2; turn++) OK(run_turn(give_secrets).result);
    OK(hushsum_client_wipe(&client));
}

static void client_alone(void) { client_turns(false); }
static void client_with_engines(void) { client_turns(true); }

static void fixed_point(void) {
    OK(hushsum_fixed_encode_f32(words[0], floats[0], 16, 1, 0x1p60f));
    OK(hushsum_fixed_encode_f64(words[1], doubles[0], 16, 1, 0x1p60f));
    for (size_t i = 0; i < 4; i++) {
        OK(hushsum_fixed_decode_f32(floats[0], words[i], 16, 20));
        OK(hushsum_fixed_decode_f64(doubles[0], words[i], 16, 20));
    }
}

static void shares(void) {
    OK(hushsum_share_split(words[0], 16, seeds, 3));
    OK(hushsum_share_expand(words[1], 16, seeds));
    OK(hushsum_share_add(words[2], words[3], 16));
}

static void beaver(void) {
    /* What has been opened is public. */
    static const uint64_t opened[12] = {1, UINT64_MAX, 3, UINT64_MAX / 3};
    static const hushsum_product products[] = {{2, 3, 2}, {2, 0, 2}};
    static hushsum_party party;
    static hushsum_dealer dealer;
    static uint64_t opening[12], result[4];
    OK(hushsum_dealer_begin(&dealer, seeds, 3));
    for (size_t index = 0; index < 3; index++) {
        const size_t correction = index == 2 ? 4 : 0;
        OK(hushsum_party_begin(&party, &seeds[index], index, 3));
        for (size_t i = 0; i < 2; i++) {
            const size_t count = products[i].inner ? 12 : 8;
            OK(hushsum_dealer_multiply(&dealer, &products[i], words[2], 4));
            OK(hushsum_party_multiply(&party, &products[i], words[0], words[1], opening, count));
            OK(hushsum_party_combine(&party, opened, count, words[2], correction, result, 4));
        }
        const uint64_t divisor = index ? 1000003 : (uint64_t)1 << 40;
        OK(hushsum_dealer_divide(&dealer, divisor, words[2], 8));
        OK(hushsum_party_divide(&party, divisor, words[0], opening, 4));
        OK(hushsum_party_combine(&party, opened, 4, words[2], 2 * correction, result, 4));
    }
    OK(hushsum_party_wipe(&party));
    OK(hushsum_dealer_wipe(&dealer));
}

static void core_encoder(void) {
    memcpy(words[1], bit_patterns, sizeof bit_patterns);
    probe_encoder(words[0]);
    probe_encoder(words[1]);
}

static void core_rings(void) { probe_rings(words[0]); }
static void core_aggregator(void) { probe_aggregator(words[0]); }
static void planted_branch(void) { probe_planted_branch(words[0]); }

static void planted_look_up(void) { zero_point = (int8_t)probe_planted_look_up(words[0]); }

/* Not inlined, so that every kind runs at one depth of the stack. */
__attribute__((noipa)) static void check(const char *name, void (*run)(void), plan wanted) {
    for (secret_kind = 0; secret_kind < KINDS; secret_kind++) {
        choose_secrets(wanted);
        if (run == failed_report) {
            const uint32_t not_finite = secret_kind % 2 ? 0x7f800000 : 0xffc00001;
            memcpy(&floats[0][3 * secret_kind], &not_finite, sizeof not_finite);
            mark_secret(floats, sizeof floats);
        }
        const uint32_t errors = valgrind_errors();
        trace_begin();
        run();
        trace_end();
        print_number("case ", valgrind_errors() - errors, " ");
        board_print(name);
        print_number(", ring ", 16u << wanted.ring, wanted.stochastic ? ", stochastic" : "");
        board_print(wanted.scales == FOLLOWING ? ", following" : wanted.scales ? ", stated" : "");
        board_print(wanted.max_weight   ? ", weights\n"
                    : wanted.norm_bound ? ", norm bound\n"
                                        : "\n");
    }
}

#define CHECK_CASE(run, wanted) check(#run, run, wanted)

int main(void) {
    const plan usual = {.aggregators = 2, .ring = RING_32, .with_loss = true};
    for (uint8_t choice = 0; choice < 12; choice++) {
        plan wanted = {
            .aggregators = (uint8_t)(2 + choice % 3), .ring = choice / 4, .with_loss = true};
        wanted.stochastic = choice & 1;
        wanted.max_weight = !(choice & 2) ? 0 : wanted.ring == RING_16 ? 5 : 300000;
        CHECK_CASE(whole_report, wanted);
    }
#ifndef FIXED_SCALES
    for (uint8_t choice = 0; choice < 5; choice++) {
        plan wanted = usual;
        wanted.scales = choice == 4 ? STATED : FOLLOWING;
        wanted.ring = choice == 3 ? RING_64 : RING_32;
        wanted.stochastic = choice == 2;
        wanted.max_weight = choice ? 300000 : 0;
        CHECK_CASE(whole_report, wanted);
    }
    plan compact = usual;
    compact.bits = 13, compact.norm_bound = 100000;
    check("compact", scaled_report, compact);
    compact.bits = 5, compact.norm_bound = 0, compact.scales = FOLLOWING,
    compact.max_weight = 300000;
    check("compact", whole_report, compact);
    plan asked = usual;
    asked.scales = FOLLOWING, asked.max_weight = 300000;
    CHECK_CASE(client_with_engines, asked);
    asked = usual, asked.kind = HUSHSUM_SUM;
    check("sum", answer_without_a_model, asked);
    asked.kind = HUSHSUM_EVALUATE, asked.max_weight = 300000;
    check("evaluation", answer_without_a_model, asked);
#else
    (void)answer_without_a_model, (void)client_with_engines;
#endif
    plan bounded = usual;
    bounded.norm_bound = 100000;
    CHECK_CASE(whole_report, bounded);
    CHECK_CASE(scaled_report, bounded);
    CHECK_CASE(client_alone, bounded);
    bounded.stochastic = true;
    CHECK_CASE(scaled_report, bounded);
    CHECK_CASE(failed_report, usual);
    CHECK_CASE(hash, usual);
    CHECK_CASE(derive_keys, usual);
    CHECK_CASE(derive_keys_on_an_engine, usual);
    CHECK_CASE(exchanges, usual);
    CHECK_CASE(radio_exchanges, usual);
    CHECK_CASE(fixed_point, usual);
    CHECK_CASE(shares, usual);
    CHECK_CASE(beaver, usual);
    CHECK_CASE(core_encoder, usual);
    CHECK_CASE(core_rings, usual);
    CHECK_CASE(core_aggregator, usual);
    CHECK_CASE(planted_branch, usual);
    CHECK_CASE(planted_look_up, usual);
    return 0;
}
