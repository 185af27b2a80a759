/* Bit unpacking, and the hybrid of packed and repeated runs. */
#include "format/parquet/bits.h"

#include "format/parquet/lanes.h"

#define EACH_BYTE UINT64_C(0x0101010101010101)

static inline uint32_t unpack_one(const uint8_t *src, unsigned width, size_t index) {
    size_t bit = index * width;
    return (uint32_t)(rt_load64(src + bit / 8) >> (bit % 8) & ((UINT64_C(1) << width) - 1));
}

static void unpack_groups(const uint8_t *src, unsigned width, size_t groups, uint32_t *dst) {
    for (; groups > 0; groups--, src += width, dst += 8) {
        for (size_t i = 0; i < 8; i++) dst[i] = unpack_one(src, width, i);
    }
}

#ifdef __x86_64__
RT_PQ_AVX2 static void unpack_groups_avx2(const uint8_t *src, unsigned width, size_t groups,
                                          uint32_t *dst) {
    const rt_pq_lanes lanes = rt_pq_lanes_of(width);
    for (; groups > 0; groups--, src += width, dst += 8) {
        _mm256_storeu_si256((void *)dst, rt_pq_lanes_load(&lanes, src));
    }
}
#endif

void rt_pq_unpack(const uint8_t *src, unsigned width, size_t first, size_t count, uint32_t *dst) {
    for (; count > 0 && first % 8; count--) *dst++ = unpack_one(src, width, first++);
    void (*unpack)(const uint8_t *, unsigned, size_t, uint32_t *) = unpack_groups;
#ifdef __x86_64__
    if (rt_pq_fits_lanes(width)) unpack = unpack_groups_avx2;
#endif
    unpack(src + first / 8 * width, width, count / 8, dst);
    for (size_t i = count / 8 * 8; i < count; i++) dst[i] = unpack_one(src, width, first + i);
}

void rt_pq_unpack_bytes(const uint8_t *src, unsigned width, size_t first, size_t count,
                        uint8_t *dst) {
    for (; count > 0 && first % 8; count--) *dst++ = (uint8_t)unpack_one(src, width, first++);
    /* Spreads a group of eight by halving: to 32-bit lanes, to 16-bit lanes, then to bytes. */
    uint64_t fours = (UINT64_C(1) << 4 * width) - 1;
    uint64_t twos = ((UINT64_C(1) << 2 * width) - 1) * UINT64_C(0x100000001);
    uint64_t ones = ((UINT64_C(1) << width) - 1) * UINT64_C(0x1000100010001);
    for (; count >= 8; count -= 8, first += 8, dst += 8) {
        uint64_t word = rt_load64(src + first / 8 * width);
        word = (word & fours) | (word >> 4 * width & fours) << 32;
        word = (word & twos) | (word >> 2 * width & twos) << 16;
        rt_store64(dst, (word & ones) | (word >> width & ones) << 8);
    }
    for (size_t i = 0; i < count; i++) dst[i] = (uint8_t)unpack_one(src, width, first + i);
}

size_t rt_pq_count_equal(const uint8_t *bytes, size_t count, uint8_t value) {
    enum { BLOCK = 240 }; /* A byte can count this many, so the loop vectorises by bytes. */
    size_t total = 0;
    for (size_t at = 0; at < count; at += BLOCK) {
        uint8_t equal = 0;
        for (size_t i = at; i < RT_MIN(at + BLOCK, count); i++) equal += bytes[i] == value;
        total += equal;
    }
    return total;
}

void rt_pq_bits_at_least(const uint8_t *bytes, size_t count, uint8_t least, uint8_t *bits) {
    uint8_t flags[256];
    for (size_t at = 0; at < count; at += sizeof flags) {
        size_t n = RT_MIN(count - at, sizeof flags);
        for (size_t i = 0; i < n; i++) flags[i] = bytes[at + i] >= least;
        memset(flags + n, 0, -n % 8);
        for (size_t i = 0; i < n; i += 8) {
            *bits++ = (uint8_t)(rt_load64(flags + i) * UINT64_C(0x0102040810204080) >> 56);
        }
    }
}

static bool next_run(rt_pq_rle *rle) {
    uint64_t header = rt_get_varint(&rle->in);
    if (header > UINT32_MAX) return false;
    rle->left = header >> 1;
    rle->packed = NULL;
    rle->value = 0;
    if (!(header & 1)) {
        rt_bytes bytes = rt_get(&rle->in, (rle->width + 7) / 8);
        for (size_t i = 0; i < bytes.len; i++) rle->value |= (uint32_t)bytes.data[i] << 8 * i;
    } else if (rle->width == 0) {
        rle->left *= 8;
    } else {
        /* Some writers leave out the padding of the last run. */
        rt_bytes bytes = rt_get(&rle->in, RT_MIN(rle->left * rle->width, rle->in.len));
        rle->packed = bytes.data;
        rle->position = 0;
        rle->left = bytes.len * 8 / rle->width;
    }
    return !rle->in.failed;
}

bool rt_pq_rle_read(rt_pq_rle *rle, size_t count, size_t size, void *dst) {
    while (count > 0) {
        if (rle->left == 0 && !next_run(rle)) return false;
        size_t n = RT_MIN(count, rle->left);
        if (dst && size == 1) {
            if (rle->packed) rt_pq_unpack_bytes(rle->packed, rle->width, rle->position, n, dst);
            if (!rle->packed) memset(dst, (uint8_t)rle->value, n);
        } else if (dst && rle->packed) {
            rt_pq_unpack(rle->packed, rle->width, rle->position, n, dst);
        } else if (dst) {
            uint32_t value = rle->value;
            for (size_t i = 0; i < n; i++) ((uint32_t *)dst)[i] = value;
        }
        if (dst) dst = (uint8_t *)dst + n * size;
        rle->position += n;
        rle->left -= n;
        count -= n;
    }
    return true;
}

void rt_pq_rle_run(uint32_t value, size_t count, unsigned width, rt_buf *out) {
    rt_put_varint(out, (uint64_t)count << 1);
    rt_put(out, &value, (width + 7) / 8);
}

RT_PQ_SPECIALISED void put_packed(const uint8_t *items, size_t size, size_t count, unsigned width,
                                  rt_buf *out) {
    if (count == 0) return;
    size_t groups = (count + 7) / 8;
    rt_put_varint(out, groups << 1 | 1);
    if (size == 1 && width == 1) {
        uint8_t *bits = rt_buf_room(out, groups);
        if (bits) rt_pq_bits_at_least(items, count, 1, bits);
        if (bits) out->len += groups;
    } else {
        rt_pq_pack(items, size, count, groups * 8, width, out);
    }
}

/* How many items from the first on are equal. */
RT_PQ_SPECIALISED size_t run_length(const uint8_t *items, size_t size, size_t count) {
    uint64_t value = rt_pq_item(items, size, 0);
    uint64_t word = value * (size == 1 ? EACH_BYTE : UINT64_C(0x100000001));
    size_t n = 0;
    for (; n + 8 / size <= count; n += 8 / size) {
        uint64_t differing = rt_load64(items + n * size) ^ word;
        if (differing) return n + (size_t)__builtin_ctzll(differing) / 8 / size;
    }
    while (n < count && rt_pq_item(items, size, n) == value) n++;
    return n;
}

/* A packed run holds whole groups of eight, so a repeat is only looked for where one would end. */
RT_PQ_SPECIALISED void write_runs(const uint8_t *items, size_t size, size_t count, unsigned width,
                                  rt_buf *out) {
    size_t worthwhile = RT_MAX(8, 48 / RT_MAX(width, 1));
    size_t written = 0;
    for (size_t at = 0; at < count;) {
        size_t run = run_length(items + at * size, size, count - at);
        if (run < worthwhile && run < count - written) {
            at += 8;
            continue;
        }
        put_packed(items + written * size, size, at - written, width, out);
        rt_pq_rle_run((uint32_t)rt_pq_item(items, size, at), run, width, out);
        written = at += run;
    }
    put_packed(items + written * size, size, count - written, width, out);
}

void rt_pq_rle_write(const void *items, size_t size, size_t count, unsigned width, rt_buf *out) {
    if (count == 0) return;
    if (size == 1) {
        write_runs(items, 1, count, width, out);
    } else {
        write_runs(items, 4, count, width, out);
    }
}
