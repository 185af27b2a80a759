/* Estimating the distances from a query to the slots of a list. */
#include <math.h>

#include "search/ivf/list.h"

enum { DETAIL_HEAD = 12, BLOCKS_AHEAD = 2, WAITING = 16 };

/* The standard error of a distance, for each unit of a slot's scale and of the residual's length.
 * It is nearly the same for any number of bits, because the scale shrinks with the error. */
static const float SIGNS_ERROR = 0.604F;
static const float CODE_ERROR = 0.66F;

static size_t detail_bytes(rt_coding coding) {
    return DETAIL_HEAD + coding.dimensions / 8 * coding.bits;
}

static size_t block_count(uint32_t slots) {
    return ((size_t)slots + RT_BLOCK_SLOTS - 1) / RT_BLOCK_SLOTS;
}

static float load_float(const uint8_t *src) {
    float value;
    memcpy(&value, src, sizeof value);
    return value;
}

bool rt_list_parse(rt_coding coding, rt_bytes bytes, rt_list *out) {
    rt_in in = rt_in_of(bytes);
    rt_list list = {.start = bytes.data, .coding = coding};
    list.slots = rt_get_u32(&in);
    list.row_count = rt_get_u32(&in);
    rt_get_into(&in, &list.centre.scale, sizeof list.centre.scale);
    list.centre.numbers = (const int8_t *)rt_get(&in, coding.dimensions).data;
    list.blocks = rt_get(&in, block_count(list.slots) * rt_block_bytes(coding.dimensions)).data;
    list.details = rt_get(&in, list.slots * detail_bytes(coding)).data;
    list.rows = rt_get(&in, list.row_count * sizeof(uint32_t)).data;
    *out = list;
    return !in.failed && in.len == 0;
}

static const uint8_t *detail_of(const rt_list *list, uint32_t slot) {
    return list->details + slot * detail_bytes(list->coding);
}

void rt_list_slot(const rt_list *list, uint32_t slot, uint32_t *first, uint32_t *end) {
    uint32_t next = slot + 1 < list->slots ? rt_load32(detail_of(list, slot + 1)) : UINT32_MAX;
    *end = RT_MIN(next, list->row_count);
    *first = RT_MIN(rt_load32(detail_of(list, slot)), *end);
}

ramet_status rt_scanner_start(rt_scanner *scanner, const rt_space *space, ramet_error *err) {
    size_t count = space->dimensions;
    ramet_status status = rt_buffer_new(count * (sizeof(float) + 1 + 2 + 4), &scanner->room, err);
    if (status != RAMET_OK) return status;
    uint8_t *rest = scanner->room.data + count * sizeof(float);
    scanner->kernel = space->kernel;
    scanner->aim = (rt_aim){.dimensions = count,
                            .residual = (float *)scanner->room.data,
                            .steps = (int8_t *)rest,
                            .parts = rest + count,
                            .tables = rest + 3 * count};
    return RAMET_OK;
}

/* `agreeing` is the slot's sum from its signs. */
static inline float estimate(const rt_list *list, const rt_scanner *scanner, const uint8_t *detail,
                             uint16_t agreeing) {
    const rt_aim *aim = &scanner->aim;
    unsigned bits = list->coding.bits;
    int32_t extra = bits ? scanner->kernel->sum_extra(aim, detail + DETAIL_HEAD, bits) : 0;
    int32_t twice = (2 * agreeing - aim->magnitude - aim->sum) * (1 << bits) + aim->sum + 2 * extra;
    return load_float(detail + 4) + aim->square - load_float(detail + 8) * aim->step * (float)twice;
}

typedef struct {
    uint32_t slot;
    uint16_t agreeing;
} hopeful;

static void look_again(const rt_list *list, rt_scanner *scanner, const hopeful *slots, size_t count,
                       float length) {
    for (const hopeful *one = slots; one < slots + count; one++) {
        const uint8_t *detail = detail_of(list, one->slot);
        float distance = estimate(list, scanner, detail, one->agreeing);
        float error = CODE_ERROR * length * load_float(detail + 8);
        if (distance - scanner->caution * error <= scanner->bar) {
            scanner->offer(scanner, list, one->slot, distance, error);
        }
    }
}

void rt_list_scan(const rt_list *list, const void *next, rt_scanner *scanner) {
    rt_aim *aim = &scanner->aim;
    scanner->kernel->aim_at(scanner->query, list->centre.numbers, list->centre.scale, aim);
    float length = sqrtf(aim->square);
    float offset = scanner->caution * SIGNS_ERROR * length - aim->step * (float)aim->magnitude;
    size_t block_bytes = rt_block_bytes(aim->dimensions);
    size_t blocks = block_count(list->slots);
    /* Slots wait here while their details are fetched. */
    hopeful waiting[WAITING + RT_BLOCK_SLOTS];
    size_t count = 0;
    for (size_t block = 0; block < blocks; block++) {
        size_t later = block + BLOCKS_AHEAD;
        uintptr_t ahead = later < blocks || !next
                              ? (uintptr_t)list->blocks + later * block_bytes
                              : (uintptr_t)next + (later - blocks) * block_bytes;
        uint16_t sums[RT_BLOCK_SLOTS];
        uint32_t mask = scanner->kernel->sift(aim, list->blocks + block * block_bytes, ahead,
                                              offset, scanner->bar - aim->square, sums);
        for (; mask; mask &= mask - 1) {
            uint32_t slot = (uint32_t)block * RT_BLOCK_SLOTS + (uint32_t)__builtin_ctz(mask);
            if (slot >= list->slots) break;
            const uint8_t *detail = detail_of(list, slot);
            size_t len = detail_bytes(list->coding);
            for (size_t at = 0; at < len; at += 64) __builtin_prefetch(detail + at);
            __builtin_prefetch(detail + len - 1);
            waiting[count++] = (hopeful){slot, sums[slot % RT_BLOCK_SLOTS]};
        }
        if (count < WAITING) continue;
        look_again(list, scanner, waiting, count, length);
        count = 0;
    }
    look_again(list, scanner, waiting, count, length);
}
