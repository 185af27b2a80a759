/* Rows are taken in windows. The peaks of the blocks in a window bound each part's score there, and
 * a window whose bounds add up to too little is skipped. In any other, a few parts *lead*: no row
 * can succeed without one of them, as in MaxScore. They name the candidates, and only those that
 * still have a chance are scored in full. A score is always added up in one order, so skipping
 * changes no bit of it. */
#include "search/text/score.h"

#include <math.h>

#define K1 1.2
#define B 0.75
/* Covers the rounding of bounds that are added up in another order than scores. */
#define SLACK (1 + 1e-9)

enum { WINDOW = 4096 };

typedef struct {
    const rt_score_part *part;
    const rt_matches *matches;
    const uint32_t *lengths;
    const rt_posting *at;   /* From here */
    const rt_posting *stop; /* to here is in the window. */
    double ceiling;         /* Of its score anywhere, */
    double bound;           /* and in the window. */
    size_t block;           /* The last whose bound was computed, */
    double block_bound;     /* and that. */
    bool leads;
} part_reader;

typedef struct {
    rt_scoring *scoring;
    const rt_stretch *stretch;
    const rt_bitmap *deleted;
    double floor; /* A score must be above it. */
    uint32_t first;
    size_t count;
    uint16_t candidates[WINDOW]; /* Rows, from `first`, as these two arrays number them. */
    uint16_t states[WINDOW];     /* 0 for no candidate; or 1 plus the required phrases it has. */
    double scores[WINDOW];
    part_reader readers[];
} scorer;

void rt_score_part_weigh(rt_score_part *part, double factor, uint64_t holders, uint64_t documents,
                         uint64_t tokens) {
    double rarity = log1p(((double)documents - (double)holders + 0.5) / ((double)holders + 0.5));
    part->weight = (K1 + 1) * rarity * factor;
    part->per_token = K1 * B / (documents ? (double)tokens / (double)documents : 1);
}

static inline double score_of(const rt_score_part *part, uint32_t frequency, uint32_t length) {
    double damping = K1 * (1 - B) + part->per_token * length;
    return part->weight * frequency / (frequency + damping);
}

static inline double score_at(const part_reader *reader, const rt_posting *posting) {
    return score_of(reader->part, posting->frequency, reader->lengths[posting->row]);
}

static double bound_of(const rt_score_part *part, const rt_peak *peak) {
    double bound = 0;
    for (uint32_t f = 1; f <= RT_MIN(peak->frequency, RT_PEAK_FREQUENCIES); f++) {
        double score =
            score_of(part, f < RT_PEAK_FREQUENCIES ? f : peak->frequency, peak->shortest[f - 1]);
        bound = RT_MAX(bound, score);
    }
    return bound;
}

/* The bound of the block that holds `at`. Sets `end` to where that leaves the window. */
static double block_bound(part_reader *reader, const rt_posting *at, const rt_posting **end) {
    size_t index = (size_t)(at - reader->matches->items);
    *end = at + RT_MIN(RT_PEAK_POSTINGS - index % RT_PEAK_POSTINGS, (size_t)(reader->stop - at));
    if (reader->block != index / RT_PEAK_POSTINGS) {
        reader->block = index / RT_PEAK_POSTINGS;
        reader->block_bound = bound_of(reader->part, &reader->matches->peaks[reader->block]);
    }
    return reader->block_bound;
}

/* With the lock held. A tie goes to the earlier row, and another thread may be further on. */
static void raise_floor(scorer *self, uint32_t next_row) {
    const rt_ranking *ranking = self->scoring->ranking;
    double bar = rt_ranking_bar(ranking);
    if (bar == INFINITY) return;
    rt_pick worst = ranking->hits[0].row;
    uint32_t run = self->stretch->run;
    bool earlier = worst.part < run || (worst.part == run && worst.row < next_row);
    self->floor = earlier ? -bar : nextafter(-bar, 0);
}

/* ---- Choosing a window ---- */

static const rt_posting *end_of(const part_reader *reader) {
    return reader->matches->items + reader->matches->count;
}

/* Moves on to `row`, and gives the lesser of `least` and the next row that it has. */
static uint32_t advance(part_reader *reader, uint32_t row, uint32_t least) {
    reader->at = rt_postings_seek(reader->at, end_of(reader), row);
    return reader->at < end_of(reader) ? RT_MIN(least, reader->at->row) : least;
}

static part_reader *by_weight(scorer *self, size_t rank) {
    return &self->readers[self->scoring->by_weight[rank] - self->scoring->parts];
}

/* No row from `row` up to the result can succeed. */
static uint32_t next_chance(scorer *self, uint32_t row) {
    const rt_scoring *scoring = self->scoring;
    for (size_t r = 0; r < scoring->required; r++) {
        uint32_t least = UINT32_MAX;
        for (size_t c = 0; c < scoring->column_count; c++)
            least = advance(&self->readers[r * scoring->column_count + c], row, least);
        row = least;
    }
    uint32_t least = UINT32_MAX;
    double spared = 0;
    for (size_t i = 0; i < scoring->part_count; i++) {
        part_reader *reader = by_weight(self, i);
        if ((spared + reader->ceiling) * SLACK <= self->floor) {
            spared += reader->ceiling;
        } else {
            least = advance(reader, row, least);
        }
    }
    return least;
}

/* Gives the bound of a score in it. */
static double enter_window(scorer *self, uint32_t end) {
    double total = 0;
    for (size_t i = 0; i < self->scoring->part_count; i++) {
        part_reader *reader = &self->readers[i];
        reader->at = rt_postings_seek(reader->at, end_of(reader), self->first);
        reader->stop = rt_postings_seek(reader->at, end_of(reader), end);
        reader->bound = 0;
        for (const rt_posting *at = reader->at; at < reader->stop;) {
            double bound = block_bound(reader, at, &at);
            reader->bound = RT_MAX(reader->bound, bound);
        }
        total += reader->bound;
    }
    return total;
}

/* Those that a score cannot do without lead, or else a required phrase, if that is rarer. */
static void choose_leaders(scorer *self) {
    const rt_scoring *scoring = self->scoring;
    ptrdiff_t fewest = 0;
    double spared = 0;
    for (size_t i = 0; i < scoring->part_count; i++) {
        part_reader *reader = by_weight(self, i);
        reader->leads = (spared + reader->bound) * SLACK > self->floor;
        if (reader->leads) {
            fewest += reader->stop - reader->at;
        } else {
            spared += reader->bound;
        }
    }
    size_t rarest = SIZE_MAX;
    for (size_t r = 0; r < scoring->required; r++) {
        const part_reader *readers = &self->readers[r * scoring->column_count];
        ptrdiff_t count = 0;
        for (size_t c = 0; c < scoring->column_count; c++) count += readers[c].stop - readers[c].at;
        if (count >= fewest) continue;
        fewest = count;
        rarest = r;
    }
    for (size_t i = 0; rarest != SIZE_MAX && i < scoring->part_count; i++) {
        self->readers[i].leads = i - rarest * scoring->column_count < scoring->column_count;
    }
}

/* ---- Scoring it ---- */

/* `others` bounds what the other parts add. */
static void lead(scorer *self, part_reader *reader, double others) {
    for (const rt_posting *at = reader->at, *end; at < reader->stop; at = end) {
        if ((block_bound(reader, at, &end) + others) * SLACK <= self->floor) continue;
        for (; at < end; at++) {
            uint32_t row = at->row - self->first;
            if (!self->states[row]) {
                self->states[row] = 1;
                self->scores[row] = 0;
                self->candidates[self->count++] = (uint16_t)row;
            }
            self->scores[row] += score_at(reader, at);
        }
    }
}

static bool is_chosen(const scorer *self, uint32_t row) {
    const uint32_t *rows = (const uint32_t *)self->stretch->rows.data;
    if (!rows) return !rt_bitmap_has(self->deleted, row);
    for (size_t left = self->stretch->count; left > 1; left -= left / 2)
        rows += (rows[left / 2] <= row) * (left / 2);
    return *rows == row;
}

static void list_candidates(scorer *self, double total) {
    double rest = 0;
    self->count = 0;
    for (size_t i = 0; i < self->scoring->part_count; i++) {
        part_reader *reader = &self->readers[i];
        if (reader->leads) {
            lead(self, reader, total - reader->bound);
        } else {
            rest += reader->bound;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++) {
        uint16_t row = self->candidates[i];
        self->states[row] =
            (self->scores[row] + rest) * SLACK > self->floor && is_chosen(self, self->first + row);
        self->scores[row] = 0;
        self->candidates[kept] = row;
        kept += self->states[row];
    }
    self->count = kept;
}

static inline void apply(scorer *self, const part_reader *reader, const rt_posting *posting,
                         size_t phrase) {
    uint32_t row = posting->row - self->first;
    uint16_t *state = &self->states[row];
    if (*state == 0) return;
    self->scores[row] += score_at(reader, posting);
    if (reader->part->demand == RT_MUST_HAVE && *state == phrase + 1) ++*state;
    if (reader->part->demand == RT_MUST_LACK) *state = 0;
}

static void score_candidates(scorer *self) {
    for (size_t i = 0; i < self->scoring->part_count; i++) {
        const part_reader *reader = &self->readers[i];
        size_t phrase = i / self->scoring->column_count;
        if ((size_t)(reader->stop - reader->at) <= 16 * self->count) {
            for (const rt_posting *at = reader->at; at < reader->stop; at++)
                apply(self, reader, at, phrase);
            continue;
        }
        for (size_t c = 0; c < self->count; c++) {
            uint32_t row = self->first + self->candidates[c];
            const rt_posting *at = rt_postings_seek(reader->at, reader->stop, row);
            if (at < reader->stop && at->row == row) apply(self, reader, at, phrase);
        }
    }
}

static void offer_candidates(scorer *self, uint32_t end) {
    rt_scoring *scoring = self->scoring;
    rt_lock_take(&scoring->lock);
    for (size_t i = 0; i < self->count; i++) {
        uint16_t row = self->candidates[i];
        if (self->states[row] == scoring->required + 1 && self->scores[row] > self->floor) {
            rt_ranking_offer(scoring->ranking,
                             (rt_hit){-self->scores[row], {self->stretch->run, self->first + row}});
        }
        self->states[row] = 0;
    }
    raise_floor(self, end);
    rt_lock_drop(&scoring->lock);
}

ramet_status rt_score_stretch(rt_scoring *scoring, const rt_found_text *found,
                              const rt_stretch *stretch, const rt_bitmap *deleted,
                              ramet_error *err) {
    scorer *self = rt_malloc(sizeof *self + scoring->part_count * sizeof(part_reader));
    if (!self) return rt_no_memory(err);
    self->scoring = scoring;
    self->stretch = stretch;
    self->deleted = deleted;
    self->floor = 0;
    memset(self->states, 0, RT_MIN(WINDOW, stretch->end - stretch->first) * sizeof *self->states);
    for (size_t i = 0; i < scoring->part_count; i++) {
        const rt_score_part *part = &scoring->parts[i];
        const rt_matches *matches = found[part->column].phrases[part->phrase].matches;
        self->readers[i] = (part_reader){.part = part,
                                         .matches = matches,
                                         .lengths = found[part->column].lengths->items,
                                         .at = matches->items,
                                         .ceiling = bound_of(part, &matches->peak),
                                         .block = SIZE_MAX};
    }
    rt_lock_take(&scoring->lock);
    raise_floor(self, stretch->first);
    rt_lock_drop(&scoring->lock);
    for (uint32_t end = stretch->first; (self->first = next_chance(self, end)) < stretch->end;) {
        end = self->first + RT_MIN(WINDOW, stretch->end - self->first);
        double total = enter_window(self, end);
        if (total > self->floor) {
            choose_leaders(self);
            list_candidates(self, total);
        }
        if (total > self->floor && self->count) {
            score_candidates(self);
            offer_candidates(self, end);
        }
        for (size_t i = 0; i < scoring->part_count; i++)
            self->readers[i].at = self->readers[i].stop;
    }
    rt_free(self);
    return RAMET_OK;
}
