/* The C API as a caller meets it. This runs on every board, and on the host under ASan and UBSan.
 */
#include <math.h>
#include <string.h>

#include "board.h"
#include "fixture.h"

/* The start of a report's digest, and of a pair key. ../tests/answers.rs has them from Rust. */
#define KNOWN_REPORT "\x75\x36\x73\x13\x14\xbc\x48\x08"
#define KNOWN_PAIR_KEY "\x7f\xcd\x5f\x3f\x92\x48\xab\xc8"

enum { N = 40 };

static fixture device;
static hushsum_task task;
static hushsum_round this_round;
static hushsum_report report;
static float values[N];
static const hushsum_metric loss = {"loss", 0.5f};

static uint8_t sent[600];
static size_t sent_size, sent_limit;

static int keep(void *context, const uint8_t *bytes, size_t size) {
    CHECK(context == sent && size <= 64);
    if (sent_size + size > sent_limit) return -1;
    memcpy(sent + sent_size, bytes, size);
    sent_size += size;
    return 0;
}

static hushsum_result check_task(void) {
    return hushsum_task_check(&task, device.task, device.task_size, &device.keys, &device.layout);
}

static hushsum_result begin(void) {
    sent_size = 0;
    return hushsum_report_begin(&report, &task, &this_round, &device.options);
}

static void set_up(void) {
    make_fixture(&device,
                 (plan){.aggregators = 2, .ring = RING_32, .with_loss = true, .values = N - 2});
    device.options.write = keep;
    device.options.context = sent;
    sent_limit = sizeof sent;
    OK(check_task());
    OK(hushsum_round_check(&this_round, device.round, device.round_size));
    for (int i = 0; i < N; i++) values[i] = (float)(i - 20) / 2;
}

static bool is_wiped(const void *context, size_t size) {
    for (const uint8_t *byte = context; size--;) {
        if (*byte++) return false;
    }
    return true;
}

static hushsum_digest digest_of(const void *bytes, size_t size, size_t piece) {
    hushsum_hash hash;
    hushsum_digest digest;
    OK(hushsum_hash_begin(&hash));
    for (size_t at = 0; at < size; at += piece) {
        OK(hushsum_hash_push(&hash, (const char *)bytes + at,
                             size - at < piece ? size - at : piece));
    }
    OK(hushsum_hash_finish(&hash, &digest));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_hash_push(&hash, bytes, 1));
    return digest;
}

/* The same on every board, whichever calls have made it. */
static void finish_with_the_known_bytes(void) {
    const hushsum_metric metrics[] = {{"los", NAN}, {"losses", NAN}, loss};
    uint32_t clipped;
    OK(hushsum_report_clipped(&report, &clipped));
    OK(hushsum_report_finish(&report, metrics, COUNT(metrics)));
    CHECK(clipped == 7 && sent_size == 81 + 184 + 3 * 16 && is_wiped(&report, sizeof report));
    CHECK(memcmp(digest_of(sent, sent_size, 7).bytes, KNOWN_REPORT, 8) == 0);
}

static void every_kind_of_push_gives_the_same_report(void) {
    static float floats[2][N];
    static double doubles[3][N];
    static int8_t bytes[2][N];
    for (int i = 0; i < N; i++) {
        doubles[0][i] = values[i];
        /* The last two are a buffer, whose base does not count. */
        doubles[1][i] = floats[0][i] = values[i] + (i < N - 2 ? (float)i : 0);
        doubles[2][i] = floats[1][i] = (float)i;
        bytes[0][i] = (int8_t)(i + 60);
        bytes[1][i] = 80;
    }
    for (size_t slice = 1; slice <= N; slice += 3) {
        OK(begin());
        for (size_t at = 0, kind = slice / 3; at < N; at += slice, kind++) {
            const size_t n = N - at < slice ? N - at : slice;
            OK(hushsum_report_push_f32(&report, NULL, 0));
            switch (kind % (at + n > N - 2 ? 5 : 6)) {
            case 0: OK(hushsum_report_push_f32(&report, &values[at], n)); break;
            case 1: OK(hushsum_report_push_f64(&report, &doubles[0][at], n)); break;
            case 2: OK(hushsum_report_push_i8(&report, &bytes[0][at], n, 0.5f, 80)); break;
            case 3:
                OK(hushsum_report_push_f32_difference(&report, &floats[0][at], &floats[1][at], n));
                break;
            case 4:
                OK(hushsum_report_push_f64_difference(&report, &doubles[1][at], &doubles[2][at],
                                                      n));
                break;
            default:
                OK(hushsum_report_push_i8_difference(&report, &bytes[0][at], &bytes[1][at], n,
                                                     0.5f));
            }
        }
        finish_with_the_known_bytes();
    }
    const int64_t counters[] = {9, 10};
    OK(begin());
    OK(hushsum_report_push_f32(&report, values, N - 2));
    OK(hushsum_report_push_i64(&report, counters, 2));
    finish_with_the_known_bytes();
    OK(begin());
    EXPECT(HUSHSUM_ERROR_TRAINED_INTEGER, hushsum_report_push_i64(&report, counters, 2));
}

static void a_task_and_a_round_say_what_to_do(void) {
    CHECK(task.update == HUSHSUM_DELTA && task.max_weight == 0 && this_round.number == 5);
    CHECK(this_round.settings_size == 1 && this_round.settings[0] == 42 &&
          this_round.model.bytes[31] == 0x30);
    CHECK(memcmp(digest_of("abc", 3, 2).bytes, "\xba\x78\x16\xbf\x8f\x01\xcf\xea", 8) == 0);
}

static void what_is_not_meant_for_the_device_is_refused(void) {
    const struct {
        uint8_t *byte, value;
        hushsum_result result;
    } changes[] = {
        {&device.task[0], 2, HUSHSUM_ERROR_VERSION},
        {&device.task[19], 0, HUSHSUM_ERROR_WRONG_AGGREGATORS},
        {&device.task[147], 3, HUSHSUM_ERROR_MALFORMED},
        {&device.task[149], 30, HUSHSUM_ERROR_OVERFLOW},
        {&device.task[149], 0, HUSHSUM_ERROR_PRECISION},
        {&device.task[156], 0, HUSHSUM_ERROR_BAD_TASK},
        {&device.keys.bytes[0], 0xff, HUSHSUM_ERROR_KEYS},
        {&device.keys.bytes[1], 5, HUSHSUM_ERROR_KEYS},
        {&device.keys.bytes[145], 0xff, HUSHSUM_ERROR_KEYS},
        {&device.layout.digest.bytes[31], 0, HUSHSUM_ERROR_WRONG_LAYOUT},
        {&device.tensors[0].role, 2, HUSHSUM_ERROR_LAYOUT},
    };
    for (size_t i = 0; i < COUNT(changes); i++) {
        set_up();
        *changes[i].byte = changes[i].value;
        EXPECT(changes[i].result, check_task());
        EXPECT(HUSHSUM_ERROR_ORDER, begin());
    }
    set_up();
    for (size_t size = 0; size <= device.task_size + 1; size++) {
        const hushsum_result result =
            hushsum_task_check(&task, device.task, size, &device.keys, &device.layout);
        EXPECT(size == device.task_size ? HUSHSUM_OK : HUSHSUM_ERROR_MALFORMED, result);
    }
    set_up();
    EXPECT(HUSHSUM_ERROR_MALFORMED,
           hushsum_round_check(&this_round, device.round, device.round_size - 1));
    EXPECT(HUSHSUM_ERROR_ORDER, begin());
}

static void a_task_below_the_floor_is_refused(void) {
    const hushsum_floor weaker = {.min_devices = 1}, more_devices = {.min_devices = 1000},
                        noise = {.min_devices = 1, .sigma = 9, .norm_bound = 9, .max_rounds = 1};
    OK(hushsum_task_check_floor(&task, &weaker));
    OK(begin());
    set_up();
    EXPECT(HUSHSUM_ERROR_WEAKER_TASK, hushsum_task_check_floor(&task, &more_devices));
    EXPECT(HUSHSUM_ERROR_ORDER, begin());
    set_up();
    EXPECT(HUSHSUM_ERROR_WEAKER_TASK, hushsum_task_check_floor(&task, &noise));
}

static void a_weight_of_0_sends_nothing(void) {
    static fixture weighted;
    make_fixture(&weighted,
                 (plan){.aggregators = 2, .ring = RING_32, .max_weight = 5, .values = 4});
    weighted.options.write = device.options.write;
    weighted.options.weight = 0;
    sent_size = 0;
    OK(hushsum_task_check(&task, weighted.task, weighted.task_size, &weighted.keys,
                          &weighted.layout));
    EXPECT(HUSHSUM_ERROR_WEIGHT,
           hushsum_report_begin(&report, &task, &this_round, &weighted.options));
    CHECK(sent_size == 0);
}

static void set_up_for(uint8_t scales, uint8_t kind) {
    const hushsum_report_options options = device.options;
    make_fixture(&device, (plan){.aggregators = 2,
                                 .ring = RING_32,
                                 .scales = scales,
                                 .kind = kind,
                                 .with_loss = true,
                                 .values = N - 2});
    device.options = options;
}

static hushsum_result check_round(void) {
    return hushsum_round_check(&this_round, device.round, device.round_size);
}

#ifdef FIXED_SCALES
/* As firmware that knows only format 1 does. */
static void format_2(void) {
    set_up_for(FOLLOWING, HUSHSUM_TRAIN);
    EXPECT(HUSHSUM_ERROR_VERSION, check_task());
    set_up_for(FIXED, HUSHSUM_EVALUATE);
    OK(check_task());
    EXPECT(HUSHSUM_ERROR_VERSION, check_round());
}
#else
/* The test vectors have the bytes of these reports. */
static void format_2(void) {
    hushsum_brief brief;
    OK(hushsum_round_brief(&this_round, &brief));
    CHECK(brief.kind == HUSHSUM_TRAIN && brief.first_round == 5 && brief.name_size == 0);
    const size_t pushed[] = {[HUSHSUM_TRAIN] = N, [HUSHSUM_EVALUATE] = 0, [HUSHSUM_SUM] = N - 2};
    for (uint8_t kind = HUSHSUM_TRAIN; kind <= HUSHSUM_SPENT; kind++) {
        set_up_for(FOLLOWING, kind);
        OK(check_task());
        OK(check_round());
        OK(hushsum_round_brief(&this_round, &brief));
        CHECK(brief.kind == kind && brief.first_round == 3);
        CHECK(kind != HUSHSUM_SUM ||
              (brief.values == N - 2 && brief.name_size == 1 && *brief.name == 's'));
        /* This task has no norm bound for a noisy sum, and a notice takes no report. */
        EXPECT(kind < COUNT(pushed) ? HUSHSUM_OK : HUSHSUM_ERROR_BAD_ROUND, begin());
        if (kind >= COUNT(pushed)) continue;
        OK(hushsum_report_push_f32(&report, values, pushed[kind]));
        OK(hushsum_report_finish(&report, &loss, 1));
        OK(begin());
        EXPECT(HUSHSUM_ERROR_LENGTH,
               hushsum_report_push_f32(&report, (const float[N + 1]){0}, pushed[kind] + 1));
        /* A buffer that was used again must not set the scales. */
        device.round[device.round_size - 1] ^= 1;
        EXPECT(HUSHSUM_ERROR_BAD_ROUND, begin());
    }
}
#endif

static int no_nonce(void *context, uint8_t *nonce) { return context || nonce; }

static void bad_options_send_nothing(void) {
#define REFUSED(change, result) (set_up(), (change), EXPECT(result, begin()), CHECK(sent_size == 0))
    REFUSED(device.options.model.bytes[0] = 0, HUSHSUM_ERROR_WRONG_MODEL);
    REFUSED(*pair_key(&device.keys, 1) = 0xff, HUSHSUM_ERROR_KEYS);
    REFUSED(device.options.weight = 0, HUSHSUM_ERROR_WEIGHT);
    REFUSED(device.options.segment_size = 100, HUSHSUM_ERROR_SEGMENT_SIZE);
    REFUSED(device.options.nonce = no_nonce, HUSHSUM_ERROR_NONCE);
    REFUSED(device.options.nonce = NULL, HUSHSUM_ERROR_POINTER);
    REFUSED(device.options.write = NULL, HUSHSUM_ERROR_POINTER);
}

/* Afterwards the report is wiped, and its last segment has not been sent. */
#define FAILS(result, call)                                                                        \
    (EXPECT(result, call), CHECK(is_wiped(&report, sizeof report) && sent_size <= 241),            \
     EXPECT(HUSHSUM_ERROR_ORDER, hushsum_report_finish(&report, &loss, 1)), OK(begin()))

static void a_failed_report_has_ended(void) {
    const float bad[] = {NAN, -INFINITY};
    OK(begin());
    FAILS(HUSHSUM_ERROR_NOT_FINITE, hushsum_report_push_f32(&report, &bad[0], 1));
    FAILS(HUSHSUM_ERROR_NOT_FINITE,
          hushsum_report_push_f32_difference(&report, &bad[1], &bad[1], 1));
    FAILS(HUSHSUM_ERROR_NOT_FINITE,
          hushsum_report_push_i8(&report, (const int8_t[]){0}, 1, bad[1], 0));
    FAILS(HUSHSUM_ERROR_POINTER, hushsum_report_push_f32(&report, NULL, 1));
    FAILS(HUSHSUM_ERROR_POINTER,
          hushsum_report_push_f64_difference(&report, (const double[]){1}, NULL, 1));
    FAILS(HUSHSUM_ERROR_LENGTH, hushsum_report_push_f32(&report, values, (size_t)-1));
    FAILS(HUSHSUM_ERROR_LENGTH, hushsum_report_finish(&report, &loss, 1));

    const hushsum_metric metrics[] = {{"accuracy", 1}, {"loss", NAN}, {NULL, 1}};
    const hushsum_result results[] = {HUSHSUM_ERROR_METRIC, HUSHSUM_ERROR_NOT_FINITE,
                                      HUSHSUM_ERROR_POINTER};
    for (size_t i = 0; i < COUNT(metrics); i++) {
        OK(hushsum_report_push_f32(&report, values, N));
        FAILS(results[i], hushsum_report_finish(&report, &metrics[i], 1));
    }
    OK(hushsum_report_push_f32(&report, values, N));
    FAILS(HUSHSUM_ERROR_LENGTH, hushsum_report_push_f32(&report, values, 1));

    static const int8_t zeros[N];
    FAILS(HUSHSUM_ERROR_BUFFER_DIFFERENCE,
          hushsum_report_push_i8_difference(&report, zeros, zeros, N, 1));

    /* Without its keys, the metrics would go out unmasked. */
    OK(hushsum_report_push_f32(&report, values, N));
    memset(&device.keys, 0, sizeof device.keys);
    EXPECT(HUSHSUM_ERROR_KEYS, hushsum_report_finish(&report, &loss, 1));
    set_up();
    OK(begin());

    /* After one refusal nothing more is written, though the tag would have fitted. */
    sent_limit = 81 + 63;
    FAILS(HUSHSUM_ERROR_WRITE, (hushsum_report_push_f32(&report, values, N) + (sent_size != 81)));
    OK(hushsum_report_wipe(&report));
    CHECK(is_wiped(&report, sizeof report));
}

static int meddle(void *context, const uint8_t *bytes, size_t size) {
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_report_push_f32(&report, values, 1));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_report_finish(&report, &loss, 1));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_report_wipe(&report));
    return keep(context, bytes, size);
}

static void a_copy_and_a_call_from_a_callback_are_refused(void) {
    static hushsum_report copy;
    device.options.write = meddle;
    OK(begin());
    copy = report;
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_report_push_f32(&copy, values, 1));
    OK(hushsum_report_push_f32(&report, values, N));
    finish_with_the_known_bytes();
}

static void null_pointers_are_refused(void) {
#define NO(call) EXPECT(HUSHSUM_ERROR_POINTER, hushsum_##call)
    static hushsum_hash hash;
    hushsum_digest digest;
    uint32_t clipped;
    NO(task_check(NULL, device.task, 9, &device.keys, &device.layout));
    NO(task_check(&task, NULL, 9, &device.keys, &device.layout));
    NO(task_check(&task, device.task, 9, NULL, &device.layout));
    NO(task_check(&task, device.task, 9, &device.keys, NULL));
    NO(task_check(&task, device.task, 9, &device.keys, &(hushsum_layout){.count = 1}));
    NO(task_check_floor(&task, NULL));
    NO(round_check(NULL, device.round, 9));
    NO(round_check(&this_round, NULL, 9));
    NO(round_brief(&this_round, NULL));
    set_up();
    NO(report_begin(NULL, &task, &this_round, &device.options));
    NO(report_begin(&report, NULL, &this_round, &device.options));
    NO(report_begin(&report, &task, NULL, &device.options));
    NO(report_begin(&report, &task, &this_round, NULL));
    NO(report_push_f32(NULL, values, 1));
    NO(report_clipped(NULL, &clipped));
    NO(report_clipped(&report, NULL));
    NO(report_finish(NULL, &loss, 1));
    NO(report_wipe(NULL));
    NO(hash_begin(NULL));
    OK(hushsum_hash_begin(&hash));
    NO(hash_push(NULL, values, 1));
    NO(hash_push(&hash, NULL, 1));
    NO(hash_finish(NULL, &digest));
    NO(hash_finish(&hash, NULL));
}

static void a_radio_refuses_what_cannot_work(void) {
    static hushsum_link link;
    static const hushsum_radio wrong[] = {{50, 1, 0}, {51, 0, 0}, {51, 33, 0}}, least = {51, 1, 0};
    uint8_t packet[51], window[3 * 34];
    size_t size;
#define POLL_RADIO(radio)                                                                          \
    hushsum_link_poll_radio(&link, radio, &device.keys, &device.layout, device.options.nonce, NULL)
    EXPECT(HUSHSUM_ERROR_POINTER, POLL_RADIO(NULL));
    for (size_t i = 0; i < COUNT(wrong); i++)
        EXPECT(HUSHSUM_ERROR_SHORT_BUFFER, POLL_RADIO(&wrong[i]));
    OK(POLL_RADIO(&least));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_link_lacking(&link, &size));
    EXPECT(HUSHSUM_ERROR_SHORT_BUFFER, hushsum_link_transmit(&link, packet, 50, &size));
    OK(hushsum_link_transmit(&link, packet, sizeof packet, &size));
    OK(hushsum_link_upload(&link, window, sizeof window));
    EXPECT(HUSHSUM_ERROR_SHORT_BUFFER, hushsum_link_upload(&link, window, sizeof window - 1));
}

static void the_timer_backs_off_and_learns(void) {
    hushsum_timer timer = {{0}};
    uint32_t wait, now = UINT32_MAX - 100;
    for (uint32_t tries = 0; tries < 9; tries++) {
        OK(hushsum_timer_start(&timer, now, 1, &wait));
        CHECK(wait == 1000u << (tries < 6 ? tries : 6));
        OK(hushsum_timer_expired(&timer));
    }
    /* The first answer may be to any of the copies, so it measures nothing. */
    for (uint32_t answers = 0; answers < 40; answers++) {
        OK(hushsum_timer_start(&timer, now, 1, &wait));
        CHECK(answers < 2 ? wait == 64000 : wait >= 300 && wait <= 600);
        OK(hushsum_timer_answered(&timer, now += 200));
    }
    CHECK(wait == 300);
    NO(timer_start(&timer, 0, 0, NULL));
    NO(timer_expired(NULL));
}

static void a_patch_stays_within_its_model(void) {
    /* Three f32 in halves. */
    static const uint8_t bytes[] = {3, 3, 0, 0, 0, 0xf8, 0xff, 1, 0xfd, 9};
    hushsum_patch patch;
    float model[4] = {0};
    for (size_t count = 2; count <= 4; count++) {
        OK(hushsum_patch_begin(&patch, &(hushsum_download){.size = sizeof bytes}, model,
                               count * sizeof *model));
        EXPECT(count == 2 ? HUSHSUM_ERROR_MALFORMED : HUSHSUM_OK,
               hushsum_patch_push(&patch, bytes, sizeof bytes));
        EXPECT(count == 3 ? HUSHSUM_OK : HUSHSUM_ERROR_MALFORMED, hushsum_patch_finish(&patch));
        CHECK(model[0] == 0.5f && model[1] == -1.5f && model[2] == (count == 2 ? 0 : 4.5f) &&
              model[3] == 0);
        EXPECT(HUSHSUM_ERROR_ORDER, hushsum_patch_push(&patch, bytes, 1));
    }
}

static void a_link_keeps_its_calls_in_order(void) {
    static hushsum_link link;
    uint8_t packet[HUSHSUM_PACKET_SIZE], window[80];
    hushsum_news news;
    size_t size = 0;
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_link_status(&link));
    NO(link_poll(&link, &device.keys, &device.layout, NULL, NULL));
    NO(link_poll(&link, NULL, &device.layout, device.options.nonce, NULL));

    NO(link_upload(NULL, window, sizeof window));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_link_fetch(&link, &this_round.model, 0, window, 1));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_link_upload(&link, window, sizeof window));

#define POLL() hushsum_link_poll(&link, &device.keys, &device.layout, device.options.nonce, NULL)
    OK(POLL());
    NO(link_fetch(&link, NULL, 0, window, 1));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_link_status(&link));
    OK(POLL());
    NO(link_fetch(&link, &this_round.model, 0, NULL, 1));
    OK(POLL());
    *pair_key(&device.keys, 0) ^= 1;
    EXPECT(HUSHSUM_ERROR_KEYS, hushsum_link_upload(&link, window, sizeof window));
    EXPECT(HUSHSUM_ERROR_KEYS, POLL());
    set_up();

    OK(POLL());
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_link_news(&link, &news));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_link_write(&link, packet, 1, &size));
    EXPECT(HUSHSUM_ERROR_SHORT_BUFFER, hushsum_link_transmit(&link, packet, 57, &size));
    NO(link_transmit(&link, packet, sizeof packet, NULL));
    NO(link_receive(&link, NULL, 1));
    for (int tries = 1; tries <= 16; tries++) {
        OK(hushsum_link_transmit(&link, packet, sizeof packet, &size));
        CHECK(size == 58);
        EXPECT(HUSHSUM_STRAY, hushsum_link_receive(&link, packet, size));
        OK(hushsum_link_transmit(&link, packet, sizeof packet, &size));
        CHECK(size == 0);
        EXPECT(tries < 16 ? HUSHSUM_OK : HUSHSUM_NO_ANSWER, hushsum_link_timeout(&link));
    }
    EXPECT(HUSHSUM_BUSY, hushsum_link_status(&link));

    OK(begin());
    OK(hushsum_report_push_f32(&report, values, N));
    OK(hushsum_link_upload(&link, window, sizeof window - 1));
    EXPECT(HUSHSUM_ERROR_SHORT_BUFFER, hushsum_link_write(&link, sent, sent_size, &size));
    OK(hushsum_link_upload(&link, window, sizeof window));
    OK(hushsum_link_write(&link, sent, sent_size, &size));
    CHECK(size == 81 + sizeof window);
    OK(hushsum_link_end(&link));
    EXPECT(HUSHSUM_ERROR_ORDER, hushsum_link_write(&link, sent, 1, &size));
}

/* The secret and its public key are those of RFC 7748, section 6.1. */
static void a_device_can_derive_its_own_keys(void) {
    hushsum_x25519_key secret, public_key, aggregators[2];
    memcpy(&secret,
           "\x77\x07\x6d\x0a\x73\x18\xa5\x7d\x3c\x16\xc1\x72\x51\xb2\x66\x45"
           "\xdf\x4c\x2f\x87\xeb\xc0\x99\x2a\xb1\x77\xfb\xa5\x1d\xb9\x2c\x2a",
           sizeof secret);
    memcpy(aggregators, &device.task[19], sizeof aggregators);
    memset(&device.keys, 0xff, sizeof device.keys);
    OK(hushsum_keys_derive(&device.keys, &public_key, &secret, aggregators, 2));
    CHECK(memcmp(&public_key, "\x85\x20\xf0\x09\x89\x30\xa7\x54", 8) == 0);
    CHECK(memcmp(pair_key(&device.keys, 1), KNOWN_PAIR_KEY, 8) == 0);
    NO(keys_derive(&device.keys, NULL, &secret, aggregators, 2));
    EXPECT(HUSHSUM_ERROR_PARTIES,
           hushsum_keys_derive(&device.keys, &public_key, &secret, aggregators, 1));
    memset(aggregators, 0, sizeof aggregators[0]);
    EXPECT(HUSHSUM_ERROR_WEAK_KEY,
           hushsum_keys_derive(&device.keys, &public_key, &secret, aggregators, 2));
    OK(check_task());
}

int main(void) {
    void (*const tests[])(void) = {
        every_kind_of_push_gives_the_same_report,
        a_task_and_a_round_say_what_to_do,
        what_is_not_meant_for_the_device_is_refused,
        a_task_below_the_floor_is_refused,
        a_weight_of_0_sends_nothing,
        format_2,
        bad_options_send_nothing,
        a_failed_report_has_ended,
        a_copy_and_a_call_from_a_callback_are_refused,
        null_pointers_are_refused,
        a_link_keeps_its_calls_in_order,
        a_radio_refuses_what_cannot_work,
        the_timer_backs_off_and_learns,
        a_patch_stays_within_its_model,
        a_device_can_derive_its_own_keys,
    };
    for (size_t i = 0; i < COUNT(tests); i++) set_up(), tests[i]();
    print_number("", COUNT(tests), " tests passed\n");
    return 0;
}
