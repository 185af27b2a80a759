/* Type inference in two passes. The first shows every row to a shape, which keeps a fixed amount of
 * evidence for each column. The shape then decides, and the second pass converts each row. */
#ifndef CLI_SHAPE_H
#define CLI_SHAPE_H

#include "common/scalars.h"
#include "import/reader.h"

#include <jansson.h>

enum { CLI_POINT, CLI_COMMA, CLI_MARK_COUNT };

/* What a column has held. */
enum {
    CLI_SEEN_TEXT = 1 << 0,
    CLI_SEEN_BOOL = 1 << 1,
    CLI_SEEN_NUMBER = 1 << 2,
    CLI_SEEN_MOMENT = 1 << 3,
    CLI_SEEN_LIST = 1 << 4,
    CLI_SEEN_STRUCT = 1 << 5,
    CLI_SEEN_BINARY = 1 << 6,
    CLI_SEEN_FILE = 1 << 7,
    CLI_SEEN_MISSING = 1 << 8,
    CLI_SEEN_NAN = 1 << 9,
    CLI_SEEN_INFINITY = 1 << 10
};

/* A value and its place, for messages. */
typedef struct {
    const char *text;
    const char *label;
    const char *unit;
    uint64_t position;
} cli_witness;

/* The ways to read a column, such as the two decimal marks. Each has a bit. */
typedef struct {
    unsigned ruled_out;
    unsigned disagree[CLI_ORDER_COUNT]; /* For each, those that gave some value another meaning. */
    cli_witness doubt;                  /* The first such value. */
    int chosen;
} cli_readings;

/* A column, a field of a struct, or the items of a list. */
typedef struct cli_shape {
    const char *name;
    const cli_type *declared; /* By --schema or the table, or NULL. */
    cli_type *type;           /* Set by the decision. */

    struct cli_shape **fields;
    size_t field_count;
    json_t *field_index;
    struct cli_shape *item;
    uint64_t last_struct; /* The last one that had this field. */

    unsigned seen;
    uint64_t typed_count; /* Numbers, dates and booleans. */
    uint64_t text_count;
    cli_witness first_text;
    cli_witness first_missing;
    cli_readings marks;
    cli_readings orders;
    /* A bit for each mark under which some number had a fraction, or was too long for a double. */
    unsigned fractional;
    unsigned long_whole;
    bool amounts;       /* All its text is numbers with a currency or a percent sign. */
    bool comma_grouped; /* The doubt is about a comma, not a point. */
    bool space_grouped; /* A whole number is, as a telephone number might be. */
    bool has_time, has_nanoseconds, zoned, unzoned, short_year;
} cli_shape;

/* All zero is empty, but for the two readings. */
typedef struct {
    cli_shape root;
    cli_arena arena;
    const cli_type *schema; /* From --schema. It comes before `table`. Either may be NULL. */
    const cli_type *table;
    int mark; /* From the options, or -1. */
    int order;
    const cli_reader *reader;
    bool semicolons;
    size_t shapes;
    uint64_t structs;
} cli_survey;

ramet_status cli_survey_add(cli_survey *survey, const cli_reader *reader, const ramet_value *row,
                            ramet_error *err);
/* Sets the type of every shape, and so that of the root. */
ramet_status cli_survey_decide(cli_survey *survey, ramet_error *err);
void cli_survey_free(cli_survey *survey);

/* NULL if there is none. `hint` is where it probably is. */
cli_shape *cli_shape_field(const cli_shape *shape, const char *name, size_t hint);

/* Makes a reader's value fit the type. `shape` may be NULL. */
ramet_status cli_convert(const ramet_value *value, const cli_type *type, const cli_shape *shape,
                         cli_arena *arena, ramet_value *out, ramet_error *err);
/* The same for a word of the command line. */
ramet_status cli_convert_word(const char *word, const cli_type *type, cli_arena *arena,
                              ramet_value *out, ramet_error *err);

#endif
