/* DELTA_BINARY_PACKED. All sums wrap at the width of the items. */
#include "format/parquet/bits.h"
#include "format/parquet/lanes.h"
#include "format/parquet/thrift.h"

enum { MINIBLOCK = 64, MINIBLOCKS = 4, BLOCK = MINIBLOCK * MINIBLOCKS };

bool rt_pq_delta_open(rt_pq_delta *delta, rt_in in) {
    uint64_t block = rt_get_varint(&in);
    uint64_t miniblocks = rt_get_varint(&in);
    uint64_t count = rt_get_varint(&in);
    uint64_t first = (uint64_t)rt_unzigzag(rt_get_varint(&in));
    if (in.failed || block > INT32_MAX || count > INT32_MAX || miniblocks == 0) return false;
    /* The first value acts as a miniblock of one delta of zero. */
    size_t end = count > 0;
    *delta = (rt_pq_delta){.in = in,
                           .left = count - end,
                           .per_miniblock = block / miniblocks,
                           .miniblocks = miniblocks,
                           .last = first,
                           .end = end};
    return delta->per_miniblock > 0 && delta->per_miniblock % 8 == 0;
}

RT_PQ_SPECIALISED bool next_miniblock(rt_pq_delta *delta) {
    if (delta->left == 0) return false;
    if (delta->widths.len == 0) {
        delta->min_delta = (uint64_t)rt_unzigzag(rt_get_varint(&delta->in));
        delta->widths = rt_in_of(rt_get(&delta->in, delta->miniblocks));
    }
    delta->width = rt_get_u8(&delta->widths);
    delta->position = 0;
    delta->end = RT_MIN(delta->left, delta->per_miniblock);
    delta->left -= delta->end;
    delta->packed = delta->in.data; /* Within the page even for a width of 0, which is read too. */
    /* Some writers leave out the padding of the last miniblock. */
    rt_bytes bytes =
        rt_get(&delta->in, RT_MIN(delta->per_miniblock / 8 * delta->width, delta->in.len));
    return !delta->in.failed && delta->width <= 64 && delta->end * delta->width <= bytes.len * 8;
}

rt_in rt_pq_delta_rest(rt_pq_delta delta) {
    while (delta.left > 0 && !delta.in.failed) {
        if (!next_miniblock(&delta)) rt_in_fail(&delta.in);
    }
    return delta.in;
}

bool rt_pq_delta_is_zeros(rt_pq_delta delta) {
    while (delta.left > 0) {
        if (!next_miniblock(&delta) || delta.width || delta.min_delta) return false;
    }
    return delta.last == 0;
}

static inline uint64_t unpack_wide(const uint8_t *src, unsigned width, size_t index) {
    size_t bit = index * width;
    uint64_t low = rt_load64(src + bit / 8) >> (bit % 8);
    uint64_t high = (uint64_t)src[bit / 8 + 8] << 1 << (63 - bit % 8);
    return (low | high) & (UINT64_MAX >> (64 - width));
}

/* Adds up `count` deltas, at most BLOCK, of the current miniblock. A `size` of 0 stores nothing. */
RT_PQ_SPECIALISED void add_deltas(rt_pq_delta *delta, size_t count, size_t size, uint8_t *dst) {
    uint64_t value = delta->last;
    uint64_t step = delta->min_delta;
    if (delta->width == 0) {
        for (size_t i = 0; i < count; i++) {
            value += step;
            if (size) memcpy(dst + i * size, &value, size);
        }
    } else if (delta->width <= 32) {
        uint32_t deltas[BLOCK];
        rt_pq_unpack(delta->packed, delta->width, delta->position, count, deltas);
        for (size_t i = 0; i < count; i++) {
            value += step + deltas[i];
            if (size) memcpy(dst + i * size, &value, size);
        }
    } else {
        const rt_pq_delta at = *delta;
        for (size_t i = 0; i < count; i++) {
            value += step + unpack_wide(at.packed, at.width, at.position + i);
            if (size) memcpy(dst + i * size, &value, size);
        }
    }
    delta->last = value;
    delta->position += count;
}

#ifdef __x86_64__
/* Each lane becomes the sum of those up to it. */
RT_PQ_AVX2 RT_PQ_SPECIALISED __m256i running_sums(__m256i items) {
    items = _mm256_add_epi32(items, _mm256_slli_si256(items, 4));
    items = _mm256_add_epi32(items, _mm256_slli_si256(items, 8));
    __m256i ends = _mm256_shuffle_epi32(items, 0xff);
    return _mm256_add_epi32(items, _mm256_permute2x128_si256(ends, ends, 0x08));
}

/* As add_deltas(), for `groups` of eight from the start of one. They are at most MINIBLOCK values,
 * whose packed parts add up within 32 bits. */
RT_PQ_AVX2 RT_PQ_SPECIALISED void add_groups(rt_pq_delta *delta, size_t groups, size_t size,
                                             uint8_t *dst) {
    const unsigned width = delta->width;
    const uint64_t step = delta->min_delta;
    const rt_pq_lanes lanes = rt_pq_lanes_of(width);
    const uint8_t *src = delta->packed + delta->position / 8 * width;
    /* What the lanes would be if every packed part were 0, and how that grows with each group. */
    __m256i line;
    __m256i growth;
    if (size == 4) {
        __m256i steps = _mm256_mullo_epi32(_mm256_set1_epi32((int)step),
                                           _mm256_setr_epi32(1, 2, 3, 4, 5, 6, 7, 8));
        line = _mm256_add_epi32(_mm256_set1_epi32((int)delta->last), steps);
        growth = _mm256_set1_epi32((int)(8 * step));
    } else {
        __m256i steps = _mm256_setr_epi64x((int64_t)step, (int64_t)(2 * step), (int64_t)(3 * step),
                                           (int64_t)(4 * step));
        line = _mm256_add_epi64(_mm256_set1_epi64x((int64_t)delta->last), steps);
        growth = _mm256_set1_epi64x((int64_t)(4 * step));
    }
    __m256i before = _mm256_setzero_si256();
    for (size_t i = 0; i < groups; i++, src += width) {
        __m256i own = running_sums(rt_pq_lanes_load(&lanes, src));
        __m256i sums = _mm256_add_epi32(own, before);
        before = _mm256_add_epi32(before, _mm256_permutevar8x32_epi32(own, _mm256_set1_epi32(7)));
        if (size == 4) {
            _mm256_storeu_si256((void *)(dst + 32 * i), _mm256_add_epi32(line, sums));
            line = _mm256_add_epi32(line, growth);
        }
        for (size_t half = 0; size == 8 && half < 2; half++) {
            __m128i four = half ? _mm256_extracti128_si256(sums, 1) : _mm256_castsi256_si128(sums);
            _mm256_storeu_si256((void *)(dst + 64 * i + 32 * half),
                                _mm256_add_epi64(line, _mm256_cvtepu32_epi64(four)));
            line = _mm256_add_epi64(line, growth);
        }
    }
    delta->last += 8 * groups * step + (uint32_t)_mm256_cvtsi256_si32(before);
    delta->position += 8 * groups;
}

/* Only their total matters, so each lane keeps a sum of its own. */
RT_PQ_AVX2 RT_PQ_SPECIALISED void skip_groups(rt_pq_delta *delta, size_t groups) {
    const rt_pq_lanes lanes = rt_pq_lanes_of(delta->width);
    const uint8_t *src = delta->packed + delta->position / 8 * delta->width;
    __m256i sums = _mm256_setzero_si256();
    for (size_t i = 0; i < groups; i++, src += delta->width)
        sums = _mm256_add_epi32(sums, rt_pq_lanes_load(&lanes, src));
    delta->last +=
        8 * groups * delta->min_delta + (uint32_t)_mm256_extract_epi32(running_sums(sums), 7);
    delta->position += 8 * groups;
}

/* Reads whole groups for as long as they fit the lanes, and gives the number of values. */
RT_PQ_AVX2 RT_PQ_SPECIALISED size_t read_groups(rt_pq_delta *delta, size_t count, size_t size,
                                                uint8_t *dst, bool *sound) {
    rt_pq_delta at = *delta; /* The stores cannot change a copy, so it stays in registers. */
    size_t done = 0;
    while (count - done >= 8) {
        if (at.position == at.end && !(*sound = next_miniblock(&at))) break;
        size_t groups = RT_MIN(RT_MIN(count - done, at.end - at.position), MINIBLOCK) / 8;
        if (groups == 0 || at.width > RT_PQ_LANE_BITS) break;
        if (size == 0) {
            skip_groups(&at, groups);
        } else {
            add_groups(&at, groups, size, dst + done * size);
        }
        done += 8 * groups;
    }
    *delta = at;
    return done;
}

RT_PQ_AVX2 static size_t read_groups_avx2(rt_pq_delta *delta, size_t count, size_t size,
                                          uint8_t *dst, bool *sound) {
    if (!dst) return read_groups(delta, count, 0, NULL, sound);
    return size == 4 ? read_groups(delta, count, 4, dst, sound)
                     : read_groups(delta, count, 8, dst, sound);
}
#endif

bool rt_pq_delta_read(rt_pq_delta *delta, size_t count, size_t size, void *dst) {
    bool sound = true;
    for (size_t done = 0, n; done < count && sound; done += n) {
        if (delta->position == delta->end && !next_miniblock(delta)) return false;
        uint8_t *to = dst ? (uint8_t *)dst + done * size : NULL;
        n = RT_MIN(RT_MIN(count - done, BLOCK), delta->end - delta->position);
#ifdef __x86_64__
        if (n >= 8 && delta->position % 8 == 0 && rt_pq_fits_lanes(delta->width)) {
            n = read_groups_avx2(delta, count - done, size, to, &sound);
            continue;
        }
#endif
        if (delta->position % 8) n = RT_MIN(n, 8 - delta->position % 8);
        if (!to) {
            add_deltas(delta, n, 0, NULL);
        } else if (size == 4) {
            add_deltas(delta, n, 4, to);
        } else {
            add_deltas(delta, n, 8, to);
        }
    }
    return sound;
}

RT_PQ_SPECIALISED int64_t as_signed(uint64_t value, size_t size) {
    return size == 4 ? (int32_t)value : (int64_t)value;
}

/* Writes the `count` deltas between `count + 1` items. */
RT_PQ_SPECIALISED void write_block(const uint8_t *items, size_t size, size_t count, rt_buf *out) {
    uint64_t deltas[BLOCK];
    int64_t min = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        int64_t delta =
            as_signed(rt_pq_item(items, size, i + 1) - rt_pq_item(items, size, i), size);
        deltas[i] = (uint64_t)delta;
        min = RT_MIN(min, delta);
    }
    uint8_t widths[MINIBLOCKS] = {0};
    for (size_t at = 0; at < count; at += MINIBLOCK) {
        uint64_t any = 0;
        for (size_t i = at; i < RT_MIN(at + MINIBLOCK, count); i++) {
            deltas[i] -= (uint64_t)min;
            any |= deltas[i];
        }
        widths[at / MINIBLOCK] = (uint8_t)rt_pq_bit_width(any);
    }
    rt_put_varint(out, rt_zigzag(min));
    rt_put(out, widths, sizeof widths);
    for (size_t at = 0; at < count; at += MINIBLOCK) {
        rt_pq_pack(deltas + at, 8, RT_MIN(count - at, MINIBLOCK), MINIBLOCK, widths[at / MINIBLOCK],
                   out);
    }
}

void rt_pq_delta_write_zeros(size_t count, rt_buf *out) {
    rt_put_varint(out, (count / BLOCK + 1) * BLOCK);
    rt_put_varint(out, 1);
    rt_put_varint(out, count);
    rt_put_u8(out, 0);
    if (count > 1) rt_put(out, (uint8_t[2]){0}, 2); /* The least delta, and the width. */
}

void rt_pq_delta_write(const void *items, size_t size, size_t count, rt_buf *out) {
    rt_put_varint(out, BLOCK);
    rt_put_varint(out, MINIBLOCKS);
    rt_put_varint(out, count);
    rt_put_varint(out, count ? rt_zigzag(as_signed(rt_pq_item(items, size, 0), size)) : 0);
    for (size_t at = 0; at + 1 < count; at += BLOCK) {
        size_t n = RT_MIN(count - 1 - at, BLOCK);
        if (size == 4) {
            write_block((const uint8_t *)items + at * 4, 4, n, out);
        } else {
            write_block((const uint8_t *)items + at * 8, 8, n, out);
        }
    }
}
