/* Type inference in two passes. The first shows every row to a survey, which keeps a fixed amount
 * of evidence for each column. It then decides, and the second pass converts each row. */
#ifndef RT_EXCHANGE_IMPORT_SURVEY_H
#define RT_EXCHANGE_IMPORT_SURVEY_H

#include "base/map.h"
#include "exchange/import/reader.h"
#include "exchange/scalars.h"

enum { RT_MARK_POINT, RT_MARK_COMMA, RT_MARK_COUNT };

/* What a column has held. */
enum {
    RT_SEEN_TEXT = 1 << 0,
    RT_SEEN_BOOL = 1 << 1,
    RT_SEEN_NUMBER = 1 << 2,
    RT_SEEN_MOMENT = 1 << 3,
    RT_SEEN_LIST = 1 << 4,
    RT_SEEN_STRUCT = 1 << 5,
    RT_SEEN_BINARY = 1 << 6,
    RT_SEEN_FILE = 1 << 7,
    RT_SEEN_MISSING = 1 << 8,
    RT_SEEN_NAN = 1 << 9,
    RT_SEEN_INFINITY = 1 << 10
};

/* A value and its place, for messages. */
typedef struct {
    const char *text;
    const char *label;
    const char *unit;
    uint64_t position;
} rt_witness;

/* The ways to read a column, such as the two decimal marks. Each has a bit. */
typedef struct {
    unsigned ruled_out;
    unsigned disagree[RT_ORDER_COUNT]; /* For each, those that gave some value another meaning. */
    rt_witness doubt;                  /* The first such value. */
    int chosen;
} rt_choices;

/* The part of the evidence that any row may change. */
typedef struct {
    uint64_t last_struct; /* The last one that had this field. */
    uint64_t given;       /* How many did. */
    uint64_t typed;       /* Numbers, dates and booleans. */
    uint64_t texts;
    int64_t least, most; /* Of the whole numbers. */
} rt_tally;

/* A column, a field of a struct, or the items of a list. */
typedef struct rt_evidence {
    const char *name;
    const rt_field *declared; /* By --schema or the table, or NULL. */
    bool stored;              /* By the table. */
    bool open;                /* It may stay without a type, or grow past the declared one. */
    rt_field field;           /* Set by the decision. */

    RT_VEC(struct rt_evidence *) fields;
    rt_map positions; /* In `fields`, by name. */
    struct rt_evidence *item;

    rt_tally tally;
    unsigned seen;
    rt_witness first_text;
    rt_witness first_missing;
    rt_choices marks;
    rt_choices orders;
    /* A bit for each mark under which some number had a fraction, or was too long for a double. */
    unsigned fractional;
    unsigned long_whole;
    unsigned long_fraction;
    rt_witness first_long;
    uint32_t decimals;  /* A bit for each length of a fraction. */
    rt_witness padded;  /* A fraction that ends in a zero, as a version may. */
    rt_witness grouped; /* A whole number with commas, as a list may have. */
    bool not_quoted;    /* JSON gave a number, a boolean, a list or an object. */
    bool amounts;       /* All its text is numbers with a currency or a percent sign. */
    bool comma_grouped; /* The doubt is about a comma, not a point. */
    bool space_grouped; /* A whole number is, as a telephone number might be. */
    bool has_time, has_nanoseconds, zoned, unzoned, short_year;
} rt_evidence;

/* It starts zeroed but for the first six members. */
typedef struct {
    const rt_type *schema; /* From --schema. It comes before `table`. Either may be NULL. */
    const rt_type *table;
    int mark; /* From the options, or -1. */
    int order;
    bool evolve; /* The table may grow. */
    rt_notes *notes;

    rt_evidence root;
    rt_arena arena;
    RT_VEC(const rt_type *) kept; /* Those of files, which some evidence borrows. */
    bool is_copy;                 /* It cannot gain a column. */
    bool has_rows;
    bool out_of_memory;
    const rt_row_reader *reader;
    bool semicolons;
    size_t field_count;
    uint64_t structs;
} rt_survey;

ramet_status rt_survey_add(rt_survey *survey, const rt_row_reader *reader, const ramet_value *row,
                           ramet_error *err);
/* Sets the field of all the evidence, and so that of the root. */
ramet_status rt_survey_decide(rt_survey *survey, ramet_error *err);
void rt_survey_release(rt_survey *survey);

/* A copy of a survey of flat rows, to which another thread shows some of the rows that follow.
 * Drop it by releasing its arena. False if memory ran out. */
bool rt_survey_copy(const rt_survey *survey, rt_survey *out);
/* Counts the rows that a copy has seen, if they told it nothing else. Otherwise it gives false, and
 * the survey must see them itself. */
bool rt_survey_merge(rt_survey *survey, const rt_survey *copy);

/* NULL if there is none. `hint` is where it probably is. */
rt_evidence *rt_evidence_field(const rt_evidence *evidence, const char *name, size_t hint);

/* Makes a reader's value fit the type. `evidence` may be NULL. */
ramet_status rt_convert_cell(const ramet_value *value, const rt_type *type,
                             const rt_evidence *evidence, rt_arena *arena, ramet_value *out,
                             ramet_error *err);
/* The same for text that a user typed, which is never a null. */
ramet_status rt_convert_word(const char *word, const rt_type *type, rt_arena *arena,
                             ramet_value *out, ramet_error *err);

#endif
