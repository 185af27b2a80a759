#include "show/report.h"

#include "common/terminal.h"
#include "show/grid.h"

ramet_status cli_report_parse(char *text, json_t **out, ramet_error *err) {
    json_error_t problem;
    json_t *report = json_loads(text, JSON_ALLOW_NUL, &problem);
    /* Jansson's integers end at 2^63, and a uint64 in a merge conflict may not. */
    if (!report) report = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    ramet_free(text);
    if (!report) return cli_fail(err, RAMET_IO, "cannot read the report: %s", problem.text);
    *out = report;
    return RAMET_OK;
}

static int append_chunk(const char *chunk, size_t len, void *text) {
    cli_add(text, chunk, len);
    return 0;
}

void cli_report_print_json(json_t *report, cli_text *out) {
    json_dump_callback(report, append_chunk, out, JSON_INDENT(2));
    cli_addc(out, '\n');
}

void cli_report_add_member(cli_text *out, const char *name, json_t *value) {
    json_int_t number = json_integer_value(value);
    if (json_is_string(value)) {
        cli_add(out, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value) && number >= 0 && strstr(name, "bytes")) {
        cli_add_size(out, (uint64_t)number);
    } else if (json_is_integer(value) && cli_ends_with(name, "time")) {
        ramet_value time = {RAMET_VALUE_TIMESTAMP,
                            .as.time = {number / 1000000, RAMET_SECOND, "UTC"}};
        cli_add_value(out, &time, NULL);
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (i > 0) cli_adds(out, ", ");
            cli_report_add_member(out, name, json_array_get(value, i));
        }
    } else if (json_is_boolean(value)) {
        cli_adds(out, json_is_true(value) ? "yes" : "no");
    } else if (value && !json_is_null(value)) {
        json_dump_callback(value, append_chunk, out, JSON_ENCODE_ANY);
    }
}

static void add_member(cli_grid *grid, const char *name, json_t *value, bool align_numbers) {
    cli_text cell = {0};
    cli_report_add_member(&cell, name, value);
    bool right = align_numbers && json_is_number(value) && !cli_ends_with(name, "time");
    cli_grid_add(grid, cell.data, cell.len, right);
    cli_text_free(&cell);
}

static bool is_section(json_t *value) {
    return json_object_size(value) > 0 || json_is_object(json_array_get(value, 0));
}

static void print_section(json_t *section, size_t indent, cli_text *out);

static void print_table(json_t *rows, size_t indent, cli_text *out) {
    json_t *columns = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_object_update_missing(columns, json_array_get(rows, i));
    }
    cli_grid *grid = cli_grid_new(json_object_size(columns), true, SIZE_MAX);
    const char *name;
    json_t *value;
    json_object_foreach(columns, name, value) { cli_grid_adds(grid, name); }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_object_foreach(columns, name, value) {
            add_member(grid, name, json_object_get(json_array_get(rows, i), name), true);
        }
    }
    cli_grid_print(grid, indent, out);
    cli_grid_free(grid);
    json_decref(columns);
}

static void print_object(json_t *object, size_t indent, cli_text *out) {
    cli_grid *grid = cli_grid_new(2, false, SIZE_MAX);
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        bool empty = json_is_null(value) || json_is_object(value) ||
                     (json_is_array(value) && json_array_size(value) == 0);
        if (empty || is_section(value)) continue;
        cli_grid_adds(grid, name);
        add_member(grid, name, value, false);
    }
    cli_grid_print(grid, indent, out);
    cli_grid_free(grid);
    json_object_foreach(object, name, value) {
        if (!is_section(value)) continue;
        if (indent == 0 && out->len > 0) cli_addc(out, '\n');
        cli_repeat(out, ' ', indent);
        cli_add_visible(out, name, strlen(name), SIZE_MAX);
        cli_adds(out, ":\n");
        print_section(value, indent + 2, out);
    }
}

/* Rows that hold sections of their own do not fit on a line. */
static bool has_nested_tables(json_t *rows) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *name;
        json_t *value;
        json_object_foreach(json_array_get(rows, i), name, value) {
            if (json_is_array(value) && is_section(value)) return true;
        }
    }
    return false;
}

static void print_section(json_t *section, size_t indent, cli_text *out) {
    if (json_is_object(section)) {
        print_object(section, indent, out);
    } else if (!has_nested_tables(section)) {
        print_table(section, indent, out);
    } else {
        for (size_t i = 0; i < json_array_size(section); i++) {
            if (i > 0) cli_addc(out, '\n');
            print_object(json_array_get(section, i), indent, out);
        }
    }
}

void cli_report_notes(json_t *report, const char *member) {
    json_t *notes = json_object_get(report, member);
    for (size_t i = 0; i < json_array_size(notes); i++) {
        cli_text note = {0};
        cli_report_add_member(&note, "", json_array_get(notes, i));
        cli_note("%s", cli_str(&note));
        cli_text_free(&note);
    }
    json_object_del(report, member);
}

void cli_report_print(json_t *report, cli_text *out) {
    cli_report_notes(report, "warnings");
    print_section(report, 0, out);
}
