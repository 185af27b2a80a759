/* The commands that work on the rows of one table. */
#include "show/rows.h"
#include "commands/call.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_VECTOR_TEXT = 16 << 20 };

ramet_status cli_print_rows(cli_call *call, struct ArrowArrayStream *rows, const char *fallback,
                            ramet_error *err) {
    const char *format = cli_value(call, OPT_FORMAT);
    if (!format) format = cli_given(call, OPT_JSON) ? "jsonl" : fallback;
    return cli_write_rows(rows, format, cli_given(call, OPT_GUARD_FORMULAS), &call->out, err);
}

ramet_status cli_scan(cli_call *call, ramet_error *err) {
    ramet_status status = cli_open_table(call, CLI_READ, err);
    if (status != RAMET_OK) return status;
    ramet_read_options options = cli_read_options(call);
    if (cli_given(call, OPT_COUNT)) {
        uint64_t count = 0;
        status = ramet_table_count(call->table, &options, &count, err);
        if (status == RAMET_OK) cli_addf(&call->out.text, "%" PRIu64 "\n", count);
        return status;
    }
    options.set_limit = cli_given(call, OPT_LIMIT);
    options.limit = cli_natural(call, OPT_LIMIT);
    options.offset = cli_natural(call, OPT_OFFSET);
    struct ArrowArrayStream rows;
    status = ramet_table_scan(call->table, &options, &rows, err);
    return status == RAMET_OK ? cli_print_rows(call, &rows, "table", err) : status;
}

static ramet_status wrong_key_length(const cli_call *call, ramet_error *err) {
    cli_text names = {0};
    for (size_t i = 0; i < call->key.count; i++)
        cli_addf(&names, "%s%s", i ? ", " : "", call->key.items[i]);
    cli_set_error(err, "a key of this table takes %zu operand%s: %s", call->key.count,
                  cli_plural(call->key.count), cli_str(&names));
    cli_text_free(&names);
    return CLI_USAGE;
}

/* Opens the table, and parses the key that fills all but the last `after` operands. */
static ramet_status open_row(cli_call *call, size_t after, ramet_value *key, ramet_error *err) {
    ramet_status status = cli_open_table(call, CLI_READ, err);
    if (status == RAMET_OK) status = cli_describe_table(call, err);
    if (status != RAMET_OK) return status;
    if (call->operands.count != 2 + call->key.count + after) return wrong_key_length(call, err);
    return cli_parse_key(call, 2, key, err);
}

ramet_status cli_get(cli_call *call, ramet_error *err) {
    ramet_value key;
    ramet_read_options options = cli_read_options(call);
    struct ArrowArrayStream rows;
    ramet_status status = open_row(call, 0, &key, err);
    if (status == RAMET_OK)
        status = ramet_table_get_many(call->table, &key, 1, &options, &rows, err);
    return status == RAMET_OK ? cli_print_rows(call, &rows, CLI_AS_RECORD, err) : status;
}

ramet_status cli_history(cli_call *call, ramet_error *err) {
    ramet_value key;
    ramet_read_options options = cli_read_options(call);
    struct ArrowArrayStream rows;
    ramet_status status = open_row(call, 0, &key, err);
    if (status == RAMET_OK) status = ramet_table_history(call->table, &key, &options, &rows, err);
    return status == RAMET_OK ? cli_print_rows(call, &rows, "table", err) : status;
}

/* A column that is not a blob is in memory anyway. */
static ramet_status cat_value(cli_call *call, const ramet_value *key, const char *column,
                              bool *is_null, ramet_error *err) {
    ramet_row *row = NULL;
    ramet_status status = ramet_table_get(
        call->table, key, RAMET_OPTIONS(ramet_read_options, .columns = &column, .column_count = 1),
        &row, err);
    if (status != RAMET_OK) return status;
    if (!row)
        return cli_fail(err, RAMET_NOT_FOUND, "there is no row with the key \"%s\"",
                        cli_operand(call, 2));
    ramet_value value = ramet_row_value(row)->as.list.items[0];
    *is_null = value.kind == RAMET_VALUE_NULL;
    if (value.kind == RAMET_VALUE_BINARY) value.kind = RAMET_VALUE_STRING;
    cli_add_value(&call->out.text, &value, cli_type_child(&call->schema, column));
    ramet_row_close(row);
    return RAMET_OK;
}

static ramet_status open_payload(cli_call *call, const ramet_value *key, const char *column,
                                 ramet_blob **out, ramet_error *err) {
    const cli_names *words = &call->options[OPT_INDEX];
    int64_t *indexes = cli_take(&call->arena, words->count, sizeof *indexes);
    for (size_t i = 0; i < words->count; i++) {
        char *end;
        indexes[i] = strtoll(words->items[i], &end, 10);
        if (*end || end == words->items[i])
            return cli_fail(err, CLI_USAGE, "--index takes a whole number, not \"%s\"",
                            words->items[i]);
    }
    return ramet_table_open_blobs_at(call->table, key, 1, column, indexes, words->count, out, err);
}

ramet_status cli_cat(cli_call *call, ramet_error *err) {
    const char *column = cli_operand(call, call->operands.count - 1);
    ramet_value key;
    ramet_status status = open_row(call, 1, &key, err);
    if (status != RAMET_OK) return status;
    bool is_null = false;
    if (cli_is_blob(call, column) || cli_given(call, OPT_INDEX)) {
        ramet_blob *blob = NULL;
        status = open_payload(call, &key, column, &blob, err);
        is_null = !blob;
        if (blob) status = cli_copy_blob(blob, &call->out, err);
        ramet_blob_close(blob);
    } else {
        status = cat_value(call, &key, column, &is_null, err);
    }
    if (status != RAMET_OK || !is_null) return status;
    return cli_fail(err, RAMET_NOT_FOUND, "column \"%s\" is null in that row", column);
}

ramet_status cli_select_keys(cli_call *call, ramet_selection *selection, ramet_error *err) {
    ramet_status status = cli_describe_table(call, err);
    if (status != RAMET_OK) return status;
    size_t words = call->operands.count - 2;
    if (words % call->key.count != 0) return wrong_key_length(call, err);
    selection->key_count = words / call->key.count;
    ramet_value *keys = cli_take(&call->arena, selection->key_count, sizeof *keys);
    selection->keys = keys;
    for (size_t i = 0; status == RAMET_OK && i < selection->key_count; i++) {
        status = cli_parse_key(call, 2 + i * call->key.count, &keys[i], err);
    }
    return status;
}

/* Opens the table to write, and chooses rows by the operands or by --where. */
static ramet_status select_rows(cli_call *call, ramet_selection *out, ramet_error *err) {
    *out = (ramet_selection){.size = sizeof *out, .where = cli_value(call, OPT_WHERE)};
    if ((call->operands.count > 2) == (out->where != NULL))
        return cli_fail(err, CLI_USAGE, "%s takes either keys or --where", call->command->name);
    ramet_status status = cli_open_table(call, CLI_WRITE, err);
    return status == RAMET_OK && !out->where ? cli_select_keys(call, out, err) : status;
}

ramet_status cli_delete(cli_call *call, ramet_error *err) {
    ramet_selection selection;
    ramet_status status = select_rows(call, &selection, err);
    if (status != RAMET_OK) return status;
    ramet_write_options options = cli_write_options(call);
    ramet_commit commit = {0};
    status = ramet_table_delete(call->table, &selection, &options, &commit, err);
    return cli_finish_commit(call, status, &commit, "Deleted", err);
}

/* From "name = expression". The name may be in double quotes. */
static ramet_status parse_setting(cli_call *call, const char *text, ramet_value *out,
                                  ramet_error *err) {
    const char *name = text + strspn(text, " ");
    const char *quote = *name == '"' ? strchr(name + 1, '"') : NULL;
    const char *equals = quote ? quote + 1 + strspn(quote + 1, " ") : strchrnul(name, '=');
    const char *end = quote ? quote : equals;
    while (!quote && end > name && end[-1] == ' ') end--;
    if (*equals != '=' || end == name)
        return cli_fail(err, CLI_USAGE, "--set takes 'COLUMN = EXPRESSION', not \"%s\"", text);
    name += quote != NULL;
    *out = (ramet_value){RAMET_VALUE_STRING, cli_copy(&call->arena, name, (size_t)(end - name)),
                         .as.bytes = {equals + 1, strlen(equals + 1)}};
    return RAMET_OK;
}

ramet_status cli_update(cli_call *call, ramet_error *err) {
    const cli_names *given = &call->options[OPT_SET];
    ramet_value *settings = cli_take(&call->arena, given->count, sizeof *settings);
    ramet_status status = given->count ? RAMET_OK : cli_fail(err, CLI_USAGE, "update needs --set");
    for (size_t i = 0; i < given->count && status == RAMET_OK; i++)
        status = parse_setting(call, given->items[i], &settings[i], err);
    ramet_selection selection;
    if (status == RAMET_OK) status = select_rows(call, &selection, err);
    if (status != RAMET_OK) return status;
    const ramet_value expressions = {RAMET_VALUE_STRUCT, .as.list = {settings, given->count}};
    ramet_write_options options = cli_write_options(call);
    ramet_commit commit = {0};
    status =
        ramet_table_update_set(call->table, NULL, &expressions, &selection, &options, &commit, err);
    return cli_finish_commit(call, status, &commit, "Updated", err);
}

static ramet_status read_vector_file(const char *path, cli_text *out, ramet_error *err) {
    FILE *file = fopen(strcmp(path, "-") == 0 ? "/dev/stdin" : path, "re");
    if (!file) return cli_fail_errno(err, "open", path);
    out->len = fread(cli_text_room(out, MAX_VECTOR_TEXT), 1, MAX_VECTOR_TEXT, file);
    ramet_status status = ferror(file) ? cli_fail_errno(err, "read", path) : RAMET_OK;
    fclose(file);
    if (out->len < MAX_VECTOR_TEXT) return status;
    return cli_fail(err, RAMET_INVALID, "%s is too long for a vector", path);
}

static ramet_status parse_vector(cli_call *call, const char *text, ramet_search_options *search,
                                 ramet_error *err) {
    static const char between[] = "[], \t\r\n";
    float *numbers = cli_take(&call->arena, strlen(text) / 2 + 1, sizeof *numbers);
    search->vectors = numbers;
    for (text += strspn(text, between); *text; text += strspn(text, between)) {
        char *end;
        size_t len = strcspn(text, between);
        numbers[search->dimensions++] = strtof(text, &end);
        if (end != text + len) {
            return cli_fail(err, CLI_USAGE, "--vector: \"%.*s\" is not a number", (int)len, text);
        }
        text = end;
    }
    return search->dimensions ? RAMET_OK : cli_fail(err, CLI_USAGE, "--vector has no numbers");
}

typedef struct {
    const char **names;
    double *weights;
    size_t count;
} weighted;

/* From "title=2,body". */
static ramet_status parse_weighted(cli_call *call, cli_option_id id, weighted *out,
                                   ramet_error *err) {
    const char *given = cli_joined(call, id);
    *out = (weighted){0};
    if (!given) return RAMET_OK;
    char *rest = cli_copy(&call->arena, given, strlen(given));
    out->names = cli_take(&call->arena, strlen(given) + 1, sizeof *out->names);
    out->weights = cli_take(&call->arena, strlen(given) + 1, sizeof *out->weights);
    while (rest) {
        char *name = strsep(&rest, ",");
        char *equals = strrchr(name, '=');
        char *end = NULL;
        out->weights[out->count] = equals ? strtod(equals + 1, &end) : 1;
        out->names[out->count++] = name;
        if (!equals) continue;
        if (*end || end == equals + 1) {
            return cli_fail(err, CLI_USAGE, "--%s: \"%s\" is not a number", cli_options[id].name,
                            equals + 1);
        }
        *equals = 0;
    }
    return RAMET_OK;
}

static ramet_status parse_weights(cli_call *call, ramet_search_options *search, ramet_error *err) {
    weighted columns;
    weighted sides;
    ramet_status status = parse_weighted(call, OPT_TEXT_COLUMNS, &columns, err);
    if (status == RAMET_OK) status = parse_weighted(call, OPT_WEIGHTS, &sides, err);
    if (status != RAMET_OK) return status;
    double *weights = cli_take(&call->arena, 2, sizeof *weights);
    weights[0] = weights[1] = 1;
    for (size_t i = 0; i < sides.count; i++) {
        bool text = strcmp(sides.names[i], "text") == 0;
        if (!text && strcmp(sides.names[i], "vector") != 0) {
            return cli_fail(err, CLI_USAGE, "--weights are for vector and text, not \"%s\"",
                            sides.names[i]);
        }
        weights[text] = sides.weights[i];
    }
    search->weights = weights;
    search->text_columns = columns.names;
    search->text_weights = columns.weights;
    search->text_column_count = columns.count;
    return RAMET_OK;
}

ramet_status cli_search(cli_call *call, ramet_error *err) {
    uint64_t limit = cli_natural(call, OPT_LIMIT);
    uint64_t offset = cli_natural(call, OPT_OFFSET);
    ramet_search_options search = {.size = sizeof search,
                                   .vector_column = cli_value(call, OPT_VECTOR_COLUMN),
                                   .metric = (ramet_metric)cli_choice(call, OPT_METRIC, 0),
                                   .text = cli_value(call, OPT_TEXT),
                                   .text_column = cli_value(call, OPT_TEXT_COLUMN),
                                   .k = limit > UINT32_MAX ? UINT32_MAX : (uint32_t)limit,
                                   .exact = cli_given(call, OPT_EXACT),
                                   .query = cli_value(call, OPT_QUERY),
                                   .offset = offset > UINT32_MAX ? UINT32_MAX : (uint32_t)offset};
    const char *recall = cli_value(call, OPT_RECALL);
    char *end = NULL;
    if (recall) search.recall = strtod(recall, &end);
    if (recall && (*end || !(search.recall > 0 && search.recall <= 1))) {
        return cli_fail(err, CLI_USAGE, "--recall takes a share, such as 0.95, not \"%s\"", recall);
    }
    const char *vector = cli_value(call, OPT_VECTOR);
    if (!vector && !search.text && !search.query)
        return cli_fail(err, CLI_USAGE, "search needs --text or --vector, or --query");
    if (cli_given(call, OPT_LIMIT) && limit == 0)
        return cli_fail(err, CLI_USAGE, "--limit must be at least 1");
    cli_text file = {0};
    ramet_status status = parse_weights(call, &search, err);
    if (status == RAMET_OK && vector && *vector == '@') {
        status = read_vector_file(vector + 1, &file, err);
        vector = cli_str(&file);
    }
    if (status == RAMET_OK && vector) status = parse_vector(call, vector, &search, err);
    cli_text_free(&file);
    ramet_read_options options = cli_read_options(call);
    struct ArrowArrayStream rows;
    if (status == RAMET_OK) status = cli_open_table(call, CLI_READ, err);
    if (status == RAMET_OK) status = ramet_table_search(call->table, &search, &options, &rows, err);
    return status == RAMET_OK ? cli_print_rows(call, &rows, "table", err) : status;
}

ramet_status cli_diff(cli_call *call, ramet_error *err) {
    const char *ref = cli_operand(call, 2);
    bool for_people = !cli_given(call, OPT_FORMAT) && !cli_given(call, OPT_JSON);
    ramet_diff_options diff = {.size = sizeof diff,
                               .from_base = cli_given(call, OPT_FROM_BASE),
                               .old = cli_given(call, OPT_OLD) ||
                                      (for_people && isatty(call->out.fd))};
    ramet_status status = cli_open_table(call, CLI_READ, err);
    if (status != RAMET_OK) return status;
    if (cli_given(call, OPT_STAT)) {
        char *report = NULL;
        status = ramet_table_diff_stat(call->table, ref, &diff, &report, err);
        return status == RAMET_OK ? cli_print_report(call, report, err) : status;
    }
    ramet_read_options options = cli_read_options(call);
    struct ArrowArrayStream rows;
    status = ramet_table_diff_with(call->table, ref, &diff, &options, &rows, err);
    if (status != RAMET_OK) return status;
    return cli_print_rows(call, &rows, diff.old ? CLI_AS_CHANGES : "table", err);
}

ramet_status cli_index(cli_call *call, ramet_error *err) {
    const char *column = cli_operand(call, 2);
    bool removes = cli_given(call, OPT_DELETE);
    if (removes && !column) return cli_fail(err, CLI_USAGE, "--delete needs a COLUMN");
    ramet_status status = cli_open_table(call, column ? CLI_WRITE : CLI_READ, err);
    if (status != RAMET_OK) return status;
    if (!column) {
        status = cli_describe_table(call, err);
        if (status == RAMET_OK)
            cli_print_parsed(call, json_incref(json_object_get(call->table_info, "indexes")));
        return status;
    }
    const ramet_index_options index = {
        .size = sizeof index,
        .kind = (ramet_index_kind)cli_choice(call, OPT_KIND, RAMET_INDEX_BTREE),
        .column = column,
        .language = cli_value(call, OPT_LANGUAGE),
        .metric = (ramet_metric)cli_choice(call, OPT_METRIC, 0)};
    ramet_write_options options = cli_write_options(call);
    ramet_commit commit = {0};
    status = (removes ? ramet_table_drop_index_with
                      : ramet_table_create_index_with)(call->table, &index, &options, &commit, err);
    return cli_finish_commit(call, status, &commit, NULL, err);
}
