/* The library's JSON reports, for people to read. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "common/support.h"

#include <jansson.h>

/* Parses a report and frees its text. */
ramet_status cli_report_parse(char *text, json_t **out, ramet_error *err);
/* Members become aligned lines, lists of objects become tables, and warnings become notes. */
void cli_report_print(json_t *report, cli_text *out);
/* Takes that list out of the report, and prints it as notes. */
void cli_report_notes(json_t *report, const char *member);
/* One member on one line. Its name tells sizes and times from other numbers. */
void cli_report_add_member(cli_text *out, const char *name, json_t *value);
void cli_report_print_json(json_t *report, cli_text *out);

/* A member that is text, or "". */
static inline const char *cli_member_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

/* A member that is a whole number, or 0. */
static inline int64_t cli_member_integer(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

#endif
