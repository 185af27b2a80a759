/* Finds the delimiter and the header of a file, by splitting its first records in each way. */
#include "exchange/import/lexer.h"

enum { SAMPLE_RECORDS = 200, SAMPLE_BYTES = 1 << 20 };

typedef struct {
    uint64_t line;
    size_t cells;
    size_t extent;
    bool comment;      /* It starts with '#'. */
    bool before_blank; /* A blank row follows. */
} record;

/* The first records that are not blank. */
typedef struct {
    char delimiter;
    record records[SAMPLE_RECORDS];
    size_t count;
    bool failed;   /* The next one could not be split. */
    size_t split;  /* Records with several cells. */
    size_t width;  /* The most common number of cells among those. */
    size_t common; /* How many have it. */
} sample;

static void find_width(sample *s) {
    for (size_t i = 0; i < s->count; i++) {
        size_t cells = s->records[i].cells, same = 0;
        if (cells < 2) continue;
        s->split++;
        for (size_t j = 0; j < s->count; j++) same += s->records[j].cells == cells;
        if (same < s->common || (same == s->common && cells < s->width)) continue;
        s->common = same;
        s->width = cells;
    }
}

static ramet_status take_sample(const rt_input *source, const rt_reading *options,
                                const rt_csv_layout *layout, sample *s, ramet_error *err) {
    *s = (sample){.delimiter = layout->delimiter};
    rt_csv_lexer lexer;
    ramet_status status = rt_csv_lexer_open(&lexer, source, options, layout->delimiter, err);
    if (status != RAMET_OK) return status;
    rt_csv_lexer_skip_lines(&lexer, layout->skipped_lines);
    /* A failure only ends the sample: it may come from a wrong delimiter. */
    while (s->count < SAMPLE_RECORDS &&
           (s->count < 8 || rt_text_offset(&lexer.input) < SAMPLE_BYTES)) {
        status = rt_csv_lexer_next(&lexer, err);
        s->failed = status != RAMET_OK;
        if (s->failed || lexer.count == 0) break;
        size_t extent = rt_csv_lexer_extent(&lexer);
        if (extent > 0) {
            s->records[s->count++] =
                (record){lexer.line, lexer.count, extent, lexer.text.data[0] == '#', false};
        } else if (s->count > 0) {
            s->records[s->count - 1].before_blank = true;
        }
    }
    rt_csv_lexer_close(&lexer);
    find_width(s);
    return status == RAMET_INVALID ? RAMET_OK : status;
}

/* How evenly the delimiter splits the records, or 0 if it only strays into a single column. This is
 * a share, because a wrong delimiter misses the quotes and sees more records. */
static double score(const sample *s) {
    if (s->split == 0) return 0;
    bool table_ends_it = s->count > 2 && s->records[s->count - 1].cells == s->width &&
                         s->records[s->count - 2].cells == s->width;
    bool plausible = s->records[0].cells > 1 || 2 * s->split > s->count || table_ends_it;
    return plausible ? (double)(s->split + s->common) / (double)(s->count + s->failed) : 0;
}

/* The header is the first record that is about as wide as the table. */
static size_t count_titles(const sample *s) {
    size_t extent = 0;
    for (size_t i = 0; i < s->count; i++) {
        if (s->records[i].cells == s->width && s->records[i].extent > extent)
            extent = s->records[i].extent;
    }
    for (size_t i = 0; i < s->count; i++) {
        const record *r = &s->records[i];
        bool set_apart =
            (r->comment && r->cells != s->width) || (r->before_blank && r->extent < extent);
        if (2 * r->extent > extent && !set_apart) return i;
    }
    return 0;
}

/* Excel's way to name the delimiter: a first line like "sep=;". */
static ramet_status read_declaration(const rt_input *source, const rt_reading *options,
                                     rt_csv_layout *layout, ramet_error *err) {
    rt_text input;
    ramet_status status = rt_text_open(&input, source, options, err);
    if (status != RAMET_OK) return status;
    rt_chars start = {input.at, input.end};
    if (rt_eat(&start, "sep=") && rt_chars_len(start) >= 2 &&
        (start.at[1] == '\r' || start.at[1] == '\n')) {
        if (!layout->delimiter) layout->delimiter = start.at[0];
        if (layout->skipped_lines == 0) layout->skipped_lines = 1;
    }
    status = input.status == RAMET_INVALID ? RAMET_OK : rt_text_check(&input, RAMET_OK, err);
    rt_text_close(&input);
    return status;
}

ramet_status rt_csv_find_layout(const rt_input *source, const rt_reading *options,
                                rt_csv_layout *out, ramet_error *err) {
    rt_reading silent = *options;
    silent.notes = NULL;
    rt_csv_layout layout = {options->delimiter,
                            options->header_line ? options->header_line - 1 : 0};
    if (!layout.delimiter && source->format == RT_FROM_TSV) layout.delimiter = '\t';
    ramet_status status = read_declaration(source, &silent, &layout, err);

    /* In a tie the earlier wins, being less likely to lie within cells. */
    const char *candidates = layout.delimiter ? (char[]){layout.delimiter, 0} : "\t;,|";
    sample best = {.delimiter = layout.delimiter ? layout.delimiter : ','}, trial;
    for (; status == RAMET_OK && *candidates; candidates++) {
        layout.delimiter = *candidates;
        status = take_sample(source, &silent, &layout, &trial, err);
        if (score(&trial) > score(&best)) best = trial;
    }
    if (status != RAMET_OK) return status;
    layout.delimiter = best.delimiter;
    size_t titles = options->set_header ? 0 : count_titles(&best);
    if (titles > 0) layout.skipped_lines = best.records[titles].line - 1;
    if (titles > 0) {
        rt_note(options->notes,
                "%s: the header is taken to be line %" PRIu64
                ", and what is above it is skipped; --header sets another",
                source->label, best.records[titles].line);
    }
    *out = layout;
    return RAMET_OK;
}
