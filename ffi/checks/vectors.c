/* Runs the test vectors that vectors.py sends down the serial port. A case is a list of fields, and
 * the answer a line of fields in hexadecimal and a result code. */
#include <string.h>

#include "board.h"
#include "fixture.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const hushsum_result tried = (call);                                                       \
        if (tried != HUSHSUM_OK) return tried;                                                     \
    } while (0)

/* See probe/src/vectors.rs. */
void probe_arithmetic(uint32_t bits, const uint64_t *a, const uint64_t *b, uint64_t results[4]);
void probe_mask(uint32_t bits, const void *seed, uint32_t index, void *block);
uint32_t probe_encode(const void *how, const uint32_t *weight, const uint32_t *dither,
                      uint64_t *bits);

void probe_failed(void) { CHECK(!"the probe has not panicked"); }

typedef struct {
    void *at;
    size_t size;
} field;

static uint64_t arena[1100];
static size_t used;

/* The case's fields lie at the start of the arena, each after its size. */
static const uint64_t *unread;

static void *allocate(size_t size) {
    void *at = &arena[used];
    used += (size + 7) / 8;
    CHECK(used <= COUNT(arena));
    return memset(at, 0, size);
}

static field take(void) {
    const field taken = {(void *)(unread + 1), (size_t)*unread};
    unread += 1 + (taken.size + 7) / 8;
    return taken;
}

static uint64_t wide_number(void) { return *(uint64_t *)take().at; }
static uint32_t number(void) { return (uint32_t)wide_number(); }

static int print_hex(void *context, const uint8_t *bytes, size_t size) {
    (void)context;
    for (const uint8_t *end = bytes + size; bytes < end;) {
        char text[65] = "";
        for (size_t i = 0; i < 64 && bytes < end; i += 2, bytes++) {
            text[i] = "0123456789abcdef"[*bytes >> 4];
            text[i + 1] = "0123456789abcdef"[*bytes & 15];
        }
        board_print(text);
    }
    return 0;
}

static void give(const void *bytes, size_t size) {
    print_hex(NULL, bytes, size);
    board_print(",");
}

static void give_number(uint64_t value) { give(&value, sizeof value); }

static hushsum_result ring(void) {
    const uint32_t bits = number(), size = bits / 8;
    const field a = take(), b = take();
    for (size_t result = 0; result < 4; result++) {
        for (size_t at = 0; at < a.size; at += size) {
            uint64_t x = 0, y = 0, results[4];
            memcpy(&x, (char *)a.at + at, size);
            memcpy(&y, (char *)b.at + at, size);
            probe_arithmetic(bits, &x, &y, results);
            print_hex(NULL, (uint8_t *)&results[result], size);
        }
        give(NULL, 0);
    }
    return HUSHSUM_OK;
}

static void *masked(uint32_t bits, field seeds, field vector) {
    char *blocks = memcpy(allocate(vector.size + 63), vector.at, vector.size);
    for (size_t seed = 0; seed < seeds.size; seed += 32) {
        for (uint32_t index = 0; 64 * index < vector.size; index++) {
            probe_mask(bits, (char *)seeds.at + seed, index, blocks + 64 * index);
        }
    }
    return blocks;
}

static hushsum_result mask(void) {
    const uint32_t bits = number();
    const field seeds = take(), vector = take();
    give(masked(bits, seeds, vector), vector.size);
    return HUSHSUM_OK;
}

static hushsum_result encode(void) {
    const uint32_t bits = number(), size = number();
    const field how = take(), weight = take(), seed = take(), values = take();
    const size_t count = values.size / size;
    const uint32_t *dithers = masked(32, seed, (field){allocate(4 * count), 4 * count});
    uint32_t clipped = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t word = 0;
        memcpy(&word, (char *)values.at + i * size, size);
        const uint32_t fate = probe_encode(how.at, weight.size ? weight.at : NULL,
                                           seed.size ? &dithers[i] : NULL, &word);
        if (fate == 2) return HUSHSUM_ERROR_NOT_FINITE;
        clipped += fate;
        print_hex(NULL, (uint8_t *)&word, bits / 8);
    }
    give(NULL, 0);
    give_number(clipped);
    return HUSHSUM_OK;
}

static hushsum_result fixed(void) {
    const uint32_t size = number();
    const uint8_t frac_bits = (uint8_t)number();
    const float bound = *(float *)take().at;
    const field values = take();
    const size_t count = values.size / size;
    uint64_t *words = allocate(8 * count);
    TRY(size == 4 ? hushsum_fixed_encode_f32(words, values.at, count, frac_bits, bound)
                  : hushsum_fixed_encode_f64(words, values.at, count, frac_bits, bound));
    give(words, 8 * count);
    return HUSHSUM_OK;
}

static hushsum_result unfixed(void) {
    const uint32_t size = number();
    const uint8_t frac_bits = (uint8_t)number();
    const field words = take();
    const size_t count = words.size / 8;
    void *values = allocate(size * count);
    TRY(size == 4 ? hushsum_fixed_decode_f32(values, words.at, count, frac_bits)
                  : hushsum_fixed_decode_f64(values, words.at, count, frac_bits));
    give(values, size * count);
    return HUSHSUM_OK;
}

static hushsum_result share(void) {
    const field words = take(), seeds = take();
    TRY(hushsum_share_split(words.at, words.size / 8, seeds.at, seeds.size / 32));
    give(words.at, words.size);
    for (size_t i = 0; i < seeds.size / 32; i++) {
        TRY(hushsum_share_expand(words.at, words.size / 8, (hushsum_seed *)seeds.at + i));
        give(words.at, words.size);
    }
    return HUSHSUM_OK;
}

/* A product, or with a divisor field a division. The earlier operations are empty divisions. */
static hushsum_result joint(void) {
    const field seeds = take(), divisor = take();
    const size_t parties = seeds.size / 32, earlier = number();
    hushsum_product product;
    product.rows = number(), product.inner = number(), product.columns = number();
    const size_t opened_count = number(), count = product.rows * product.columns;
    const size_t correction_count = divisor.size ? 2 * count : count;
    hushsum_dealer *dealer = allocate(sizeof *dealer);
    hushsum_party *party = allocate(parties * sizeof *party);
    uint64_t *correction = allocate(8 * correction_count), *result = allocate(8 * count);
    uint64_t *opened = allocate(8 * opened_count), *opening = allocate(8 * opened_count);

    TRY(hushsum_dealer_begin(dealer, seeds.at, parties));
    for (size_t i = 0; i < earlier; i++) TRY(hushsum_dealer_divide(dealer, 1, NULL, 0));
    TRY(divisor.size
            ? hushsum_dealer_divide(dealer, *(uint64_t *)divisor.at, correction, correction_count)
            : hushsum_dealer_multiply(dealer, &product, correction, correction_count));
    give(correction, 8 * correction_count);
    for (size_t p = 0; p < parties; p++) {
        TRY(hushsum_party_begin(&party[p], (hushsum_seed *)seeds.at + p, p, parties));
        for (size_t i = 0; i < earlier; i++) {
            TRY(hushsum_party_divide(&party[p], 1, NULL, NULL, 0));
            TRY(hushsum_party_combine(&party[p], NULL, 0, NULL, 0, NULL, 0));
        }
        const field x = take(), y = take();
        TRY(divisor.size
                ? hushsum_party_divide(&party[p], *(uint64_t *)divisor.at, x.at, opening, count)
                : hushsum_party_multiply(&party[p], &product, x.at, y.at, opening, opened_count));
        TRY(hushsum_share_add(opened, opening, opened_count));
        give(opening, 8 * opened_count);
    }
    for (size_t p = 0; p < parties; p++) {
        const size_t mine = p + 1 == parties ? correction_count : 0;
        TRY(hushsum_party_combine(&party[p], opened, opened_count, correction, mine, result,
                                  count));
        give(result, 8 * count);
    }
    return HUSHSUM_OK;
}

static hushsum_result keys(void) {
    const field secret = take(), aggregators = take();
    hushsum_keys *derived = allocate(sizeof *derived);
    hushsum_x25519_key public_key;
    TRY(hushsum_keys_derive(derived, &public_key, secret.at, aggregators.at,
                            aggregators.size / 32));
    give(&public_key, sizeof public_key);
    give(derived, sizeof *derived);
    return HUSHSUM_OK;
}

static const hushsum_keys *device_keys;
static hushsum_layout layout;
static hushsum_task task;
static hushsum_round this_round;
static hushsum_link leader;

static void take_device(void) {
    device_keys = take().at;
    layout.digest = *(hushsum_digest *)take().at;
    const field tensors = take();
    layout.tensors = tensors.at;
    layout.count = tensors.size / sizeof(hushsum_tensor);
}

static hushsum_result take_task(void) {
    take_device();
    const field bytes = take();
    return hushsum_task_check(&task, bytes.at, bytes.size, device_keys, &layout);
}

static hushsum_result check_task(void) {
    TRY(take_task());
    give_number(task.update);
    give_number(task.max_weight);
    return HUSHSUM_OK;
}

static hushsum_result take_round(void) {
    const field bytes = take();
    return hushsum_round_check(&this_round, bytes.at, bytes.size);
}

static hushsum_result check_round(void) {
    TRY(take_round());
    give_number(this_round.number);
    give(&this_round.model, sizeof this_round.model);
    give(this_round.settings, this_round.settings_size);
    return HUSHSUM_OK;
}

static int copy_nonce(void *context, uint8_t *nonce) {
    return !memcpy(nonce, context, HUSHSUM_NONCE_SIZE);
}

static hushsum_result measure(hushsum_report *report) {
    const uint32_t kind = number();
    const field values = take(), base = take();
    const float scale = *(float *)take().at;
    const int8_t zero_point = (int8_t)number();
    const size_t size = values.size;
    switch (kind) {
    case 0: return hushsum_report_measure_f32(report, values.at, size / 4);
    case 1: return hushsum_report_measure_f32_difference(report, values.at, base.at, size / 4);
    case 2: return hushsum_report_measure_f64(report, values.at, size / 8);
    case 3: return hushsum_report_measure_f64_difference(report, values.at, base.at, size / 8);
    case 4: return hushsum_report_measure_i8(report, values.at, size, scale, zero_point);
    default: return hushsum_report_measure_i8_difference(report, values.at, base.at, size, scale);
    }
}

static hushsum_result push(hushsum_report *report) {
    const uint32_t kind = number();
    const field values = take(), base = take();
    const float scale = *(float *)take().at;
    const int8_t zero_point = (int8_t)number();
    switch (kind) {
    case 0: return hushsum_report_push_f32(report, values.at, values.size / 4);
    case 1: return hushsum_report_push_f32_difference(report, values.at, base.at, values.size / 4);
    case 2: return hushsum_report_push_f64(report, values.at, values.size / 8);
    case 3: return hushsum_report_push_f64_difference(report, values.at, base.at, values.size / 8);
    case 4: return hushsum_report_push_i8(report, values.at, values.size, scale, zero_point);
    case 5:
        return hushsum_report_push_i8_difference(report, values.at, base.at, values.size, scale);
    default: return hushsum_report_push_i64(report, values.at, values.size / 8);
    }
}

static hushsum_result report(void) {
    TRY(take_task());
    TRY(take_round());
    hushsum_report_options options = {.nonce = copy_nonce, .write = print_hex};
    options.model = *(hushsum_digest *)take().at;
    options.weight = number(), options.segment_size = number(), options.clock = wide_number();
    options.context = take().at;
    hushsum_report *sending = allocate(sizeof *sending);
    TRY(hushsum_report_begin(sending, &task, &this_round, &options));
    for (uint32_t measures = number(); measures; measures--) TRY(measure(sending));
    for (uint32_t pushes = number(); pushes; pushes--) TRY(push(sending));

    uint32_t count = number(), clipped;
    hushsum_metric *metrics = allocate(count * sizeof *metrics);
    for (size_t i = 0; i < count; i++)
        metrics[i].name = take().at, metrics[i].value = *(float *)take().at;
    TRY(hushsum_report_clipped(sending, &clipped));
    TRY(hushsum_report_finish(sending, metrics, count));
    give(NULL, 0);
    give_number(clipped);
    return HUSHSUM_OK;
}

static hushsum_result start_poll(void) {
    take_device();
    return hushsum_link_poll(&leader, device_keys, &layout, copy_nonce, take().at);
}

/* Gives the first request, and the status after the case's answer. */
static hushsum_result ask(void) {
    uint8_t packet[HUSHSUM_PACKET_SIZE];
    size_t size;
    TRY(hushsum_link_transmit(&leader, packet, sizeof packet, &size));
    give(packet, size);
    const field answer = take();
    TRY(hushsum_link_receive(&leader, answer.at, answer.size));
    give_number(hushsum_link_status(&leader));
    return HUSHSUM_OK;
}

static hushsum_result give_news(void) {
    hushsum_news news;
    if (hushsum_link_news(&leader, &news) != HUSHSUM_OK) return HUSHSUM_OK;
    give(&news.task, sizeof news.task);
    give(&news.round, sizeof news.round);
    const uint64_t numbers[] = {news.task_size,  news.clock,        news.poll_after,
                                news.wanted,     news.round_number, news.round_size,
                                news.model_size, news.seconds_left};
    for (size_t i = 0; i < COUNT(numbers); i++) give_number(numbers[i]);
    return HUSHSUM_OK;
}

static hushsum_result poll(void) {
    TRY(start_poll());
    TRY(ask());
    return give_news();
}

static hushsum_result fetch(void) {
    TRY(start_poll());
    const hushsum_digest *digest = take().at;
    const uint64_t offset = wide_number();
    const size_t size = number();
    void *bytes = allocate(size);
    TRY(hushsum_link_fetch(&leader, digest, offset, bytes, size));
    TRY(ask());
    give(bytes, size);
    return HUSHSUM_OK;
}

static hushsum_result give_packets(size_t capacity) {
    for (uint8_t *packet = allocate(capacity);;) {
        size_t size;
        TRY(hushsum_link_transmit(&leader, packet, capacity, &size));
        if (size == 0) return HUSHSUM_OK;
        give(packet, size);
    }
}

static hushsum_result upload(void) {
    TRY(start_poll());
    const field bytes = take();
    const size_t capacity = number();
    size_t size = bytes.size + capacity;
    TRY(hushsum_link_upload(&leader, allocate(size), size));
    TRY(hushsum_link_write(&leader, bytes.at, bytes.size, &size));
    TRY(hushsum_link_end(&leader));
    TRY(ask());
    return give_packets(capacity);
}

static const hushsum_radio *radio;

static hushsum_result start_radio(void) {
    take_device();
    radio = take().at;
    return hushsum_link_poll_radio(&leader, radio, device_keys, &layout, copy_nonce, take().at);
}

/* Gives the first request, and the status after the case's answers. */
static hushsum_result ask_by_radio(void) {
    TRY(give_packets(radio->packet_size));
    for (uint32_t answers = number(); answers; answers--) {
        const field answer = take();
        TRY(hushsum_link_receive(&leader, answer.at, answer.size));
    }
    give_number(hushsum_link_status(&leader));
    return HUSHSUM_OK;
}

static hushsum_result radio_poll(void) {
    TRY(start_radio());
    TRY(ask_by_radio());
    return give_news();
}

static hushsum_result radio_fetch(void) {
    TRY(start_radio());
    const hushsum_digest *digest = take().at;
    const uint64_t offset = wide_number();
    size_t size = number(), lacking;
    void *bytes = allocate(size);
    TRY(hushsum_link_fetch(&leader, digest, offset, bytes, size));
    TRY(ask_by_radio());
    TRY(hushsum_link_lacking(&leader, &lacking));
    give(bytes, size - lacking);
    TRY(hushsum_link_timeout(&leader));
    if (hushsum_link_status(&leader) != HUSHSUM_BUSY) give(NULL, 0);
    return give_packets(radio->packet_size);
}

static hushsum_result radio_upload(void) {
    TRY(start_radio());
    const field bytes = take();
    size_t size = bytes.size + radio->packet_size;
    TRY(hushsum_link_upload(&leader, allocate(size), size));
    TRY(hushsum_link_write(&leader, bytes.at, bytes.size, &size));
    TRY(hushsum_link_end(&leader));
    TRY(ask_by_radio());
    return give_packets(radio->packet_size);
}

static hushsum_result find_patch(void) {
    const field bytes = take();
    hushsum_download found;
    TRY(hushsum_patch_find(bytes.at, bytes.size, take().at, &found));
    give(&found.digest, sizeof found.digest);
    give_number(found.size);
    return HUSHSUM_OK;
}

static hushsum_result apply_patch(void) {
    const field model = take(), bytes = take();
    hushsum_patch patch;
    TRY(hushsum_patch_begin(&patch, &(hushsum_download){.is_difference = 1}, model.at, model.size));
    TRY(hushsum_patch_push(&patch, bytes.at, bytes.size));
    TRY(hushsum_patch_finish(&patch));
    give(model.at, model.size);
    return HUSHSUM_OK;
}

static void receive(void *bytes, size_t size) {
    for (uint8_t *at = bytes; size;) {
        const int byte = board_serial_get();
        if (byte >= 0) *at++ = (uint8_t)byte, size--;
    }
}

int main(void) {
    /* In the order of vectors.py. */
    static hushsum_result (*const operations[])(void) = {
        ring,   mask,       encode,      fixed,        unfixed,    share,      joint,
        joint,  keys,       check_task,  check_round,  report,     poll,       fetch,
        upload, radio_poll, radio_fetch, radio_upload, find_patch, apply_patch};
    board_start();
    for (uint16_t size; receive(&size, sizeof size), size; used = 0) {
        unread = allocate(size);
        receive(arena, size);
        print_number("=", operations[number()](), "\n");
    }
    return 0;
}
