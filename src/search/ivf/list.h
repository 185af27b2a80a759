/* Lists of quantised vectors, after RaBitQ (Gao and Long, 2024; Gao and others, 2025).
 *
 * A vector is kept as what is left of it after its list's centre: one sign for each dimension, and
 * 0, 2 or 4 extra bits. The signs give an estimate of its distance, with a known error, for 32
 * slots at a time. Only the slots that it cannot rule out are estimated again with the extra bits.
 * Equal vectors share a slot. docs/format/vectors.md has the bytes. */
#ifndef RT_SEARCH_IVF_LIST_H
#define RT_SEARCH_IVF_LIST_H

#include "search/ivf/space.h"

typedef struct {
    size_t dimensions;
    unsigned bits; /* The extra ones. */
} rt_coding;

/* `scale` times the numbers. */
typedef struct {
    float scale;
    const int8_t *numbers;
} rt_centre;

/* Rounds a vector into `numbers`. */
rt_centre rt_centre_of(const float *vector, size_t dimensions, int8_t *numbers);

/* ---- Making lists ---- */

/* One vector, followed by its signs and then its extra bits. */
typedef struct {
    uint32_t row;
    float offset; /* See search/ivf/space.h. */
    float base;   /* That, and the square of its length. */
    float coarse; /* What a unit of its signs stands for... */
    float fine;   /* ...and a unit of the whole code. */
    uint8_t code[];
} rt_coded;

static inline size_t rt_coded_bytes(rt_coding coding) {
    return sizeof(rt_coded) + coding.dimensions / 8 * (1 + coding.bits);
}

/* The extra bits that keep an index within a quarter of vectors of `row_bytes`. Sets `seconds` to
 * the share of the rows that then have room in a second list. */
rt_coding rt_coding_for(size_t dimensions, size_t row_bytes, double *seconds);
/* Takes `row` and `offset` from `out`, and uses up `vector`. `spare` is room for another. */
void rt_encode(rt_coding coding, rt_centre centre, float *vector, float *spare, rt_coded *out);
/* Brings equal vectors together, in the order of their rows. */
void rt_coded_sort(rt_coding coding, const rt_coded **vectors, size_t count);
/* Appends a list of as many of those as one may hold, and gives their count. */
size_t rt_list_pack(rt_coding coding, rt_centre centre, const rt_coded *const *vectors,
                    size_t count, rt_buf *out);

/* ---- Reading them ---- */

/* Borrows its bytes. */
typedef struct {
    const uint8_t *start;
    uint32_t slots;
    uint32_t row_count;
    rt_coding coding;
    rt_centre centre;
    const uint8_t *blocks;
    const uint8_t *details;
    const uint8_t *rows;
} rt_list;

/* False if it is malformed. */
bool rt_list_parse(rt_coding coding, rt_bytes bytes, rt_list *out);
/* The places among the list's rows of those in a slot. They are in range, whatever the bytes say.
 */
void rt_list_slot(const rt_list *list, uint32_t slot, uint32_t *first, uint32_t *end);

static inline uint32_t rt_list_row(const rt_list *list, uint32_t place) {
    return rt_load32(list->rows + place * sizeof(uint32_t));
}

/* What looks through lists for one query at a time. All zero is released. */
typedef struct rt_scanner {
    const rt_kernel *kernel;
    const float *query; /* Placed in the space. */
    float bar;          /* A slot is offered unless it lies further than this... */
    float caution;      /* ...by so many standard errors. */
    /* It may lower `bar`. */
    void (*offer)(struct rt_scanner *scanner, const rt_list *list, uint32_t slot, float distance,
                  float error);
    rt_aim aim;
    rt_buffer room;
} rt_scanner;

ramet_status rt_scanner_start(rt_scanner *scanner, const rt_space *space, ramet_error *err);
static inline void rt_scanner_release(rt_scanner *scanner) { rt_buffer_release(&scanner->room); }
/* Room for a vector, until the next scan. */
static inline float *rt_scanner_spare(rt_scanner *scanner) { return scanner->aim.residual; }
/* `next` is the start of the list that will be scanned after it, or NULL. */
void rt_list_scan(const rt_list *list, const void *next, rt_scanner *scanner);

#endif
