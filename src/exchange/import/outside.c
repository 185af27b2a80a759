/* What writers keep outside the rows, in the paths of their files: partitions and splits. */
#include <ctype.h>

#include "exchange/import/dataset.h"
#include "exchange/splits.h"

/* Hive writes some bytes as %XX. NULL if memory ran out. */
static char *unescape(rt_chars text, rt_arena *arena) {
    char *start = rt_arena_alloc(arena, rt_chars_len(text) + 1, 1), *end = start;
    for (; start && text.at < text.end; end++) {
        *end = *text.at++;
        if (*end != '%' || rt_chars_len(text) < 2) continue;
        const char digits[] = {(char)tolower((uint8_t)text.at[0]),
                               (char)tolower((uint8_t)text.at[1]), 0};
        uint8_t byte;
        if (!rt_hex_decode(digits, &byte, 1) || byte == 0) continue;
        *end = (char)byte;
        text.at += 2;
    }
    return start;
}

/* Of a name that comes twice, the inner one counts. */
static void set_cell(ramet_value *cells, size_t *count, ramet_value cell) {
    size_t i = 0;
    while (i < *count && strcmp(cells[i].name, cell.name) != 0) i++;
    cells[i] = cell;
    *count += i == *count;
}

static ramet_status read_path(rt_input *input, rt_chars split, rt_arena *arena, ramet_error *err) {
    size_t count = 0, most = 1;
    for (const char *at = input->label; *at; at++) most += *at == '=';
    ramet_value *cells = rt_arena_alloc(arena, most, sizeof *cells);
    if (!cells) return rt_no_memory(err);
    if (split.at < split.end) {
        cells[count++] = (ramet_value){RAMET_VALUE_STRING, RT_SPLIT_COLUMN,
                                       .as.bytes = {split.at, rt_chars_len(split)}};
    }
    for (const char *part = input->label, *slash; (slash = strchr(part, '/')); part = slash + 1) {
        const char *equals = memchr(part, '=', (size_t)(slash - part));
        if (!equals || equals == part) continue;
        const char *name = unescape((rt_chars){part, equals}, arena);
        const char *text = unescape((rt_chars){equals + 1, slash}, arena);
        if (!name || !text) return rt_no_memory(err);
        if (!rt_utf8_valid(rt_str(name)) || !rt_utf8_valid(rt_str(text))) continue;
        bool is_null = strcmp(text, "__HIVE_DEFAULT_PARTITION__") == 0;
        set_cell(cells, &count,
                 (ramet_value){is_null ? RAMET_VALUE_NULL : RT_VALUE_CELL, name,
                               .as.bytes = {text, strlen(text)}});
    }
    input->outside = rt_list_value(RAMET_VALUE_STRUCT, cells, count);
    return RAMET_OK;
}

static rt_chars split_of(const rt_input *input, bool *known) {
    return rt_split_of_shard(input->name ? input->name : rt_base_name(input->label), known);
}

/* Files that were named one by one stay as they are. */
static void note_splits(const rt_inputs *inputs) {
    rt_chars first = {0};
    for (size_t i = 0; i < inputs->found.count; i++) {
        const rt_input *input = &inputs->found.items[i];
        bool known;
        rt_chars split = split_of(input, &known);
        if (!known || input->name || !input->place.path) continue;
        if (!first.at) first = split;
        size_t len = rt_chars_len(first);
        if (rt_chars_len(split) == len && memcmp(split.at, first.at, len) == 0) continue;
        rt_note(
            inputs->notes,
            "the files are named for splits, such as \"%.*s\"; a glob in quotes, or their folder "
            "with --format %s, makes that a column",
            (int)len, first.at, rt_input_format_name(input->format));
        return;
    }
}

ramet_status rt_find_outside(rt_inputs *inputs, ramet_error *err) {
    rt_input *first = inputs->found.items, *end = first + inputs->found.count;
    bool any_known = false, known;
    for (rt_input *input = first; input < end; input++) {
        (void)split_of(input, &known);
        any_known |= known && input->name;
    }
    note_splits(inputs);
    ramet_status status = RAMET_OK;
    for (rt_input *input = first; input < end && status == RAMET_OK; input++) {
        rt_chars split = any_known && input->name ? split_of(input, &known) : (rt_chars){0};
        if (input->place.path) status = read_path(input, split, &inputs->arena, err);
    }
    return status;
}
