/* CSV, TSV and JSON Lines. */
#include "arrow/value.h"
#include "exchange/export/writer.h"
#include "exchange/scalars.h"
#include "exchange/values.h"

enum { FLUSH_BYTES = 1 << 16 };

typedef struct {
    rt_batch_writer base;
    rt_output_format format;
    bool guard_formulas;
    const rt_type *type;
    rt_sink *sink;
    rt_buf out;
    rt_buf cell;
} writer;

/* Whether import would take this text for something else, or split it. */
static bool needs_quotes(rt_chars text) {
    for (const char *at = text.at; at < text.end; at++) {
        if (strchr(",;|\t\"\r\n", *at)) return true;
    }
    if (text.at == text.end || rt_chars_len(rt_trim(text)) != rt_chars_len(text)) return true;
    if (*text.at == '\\' || *text.at == '#' || rt_eat(&text, "\ufeff")) return true;
    rt_numeral number;
    rt_moment moment;
    double real;
    for (rt_date_order order = 0; order < RT_ORDER_COUNT; order++) {
        if (rt_spelled_moment(text, order, &moment)) return true;
    }
    return rt_spelled_number(text, '.', &number) || rt_spelled_number(text, ',', &number) ||
           rt_spelled_bool(text) >= 0 || rt_is_missing(text) || rt_spelled_nonfinite(text, &real);
}

static bool is_formula(rt_chars text) {
    if (text.at < text.end && (*text.at == '\t' || *text.at == '\r' || *text.at == '\n'))
        return true;
    text = rt_trim(text);
    return text.at < text.end && *text.at && strchr("=+-@", *text.at);
}

static void add_csv_text(writer *w, rt_chars text, bool force_quotes) {
    bool guarded = w->guard_formulas && is_formula(text);
    bool quoted = force_quotes || needs_quotes(text);
    if (quoted) rt_put_u8(&w->out, '"');
    if (guarded) rt_put_u8(&w->out, '\'');
    for (; text.at < text.end; text.at++) {
        if (*text.at == '"') rt_put_u8(&w->out, '"');
        rt_put_u8(&w->out, *text.at);
    }
    if (quoted) rt_put_u8(&w->out, '"');
}

static void add_csv_separator(writer *w, size_t column) {
    if (column > 0) rt_put_u8(&w->out, w->format == RT_AS_TSV ? '\t' : ',');
}

static void add_csv_row(writer *w, const ramet_value *row) {
    size_t nulls = 0;
    for (size_t i = 0; i < row->as.list.count; i++) {
        const ramet_value *value = &row->as.list.items[i];
        const rt_field *field = &w->type->children[i];
        add_csv_separator(w, i);
        if (value->kind == RAMET_VALUE_NULL) {
            nulls++;
        } else if (value->kind == RAMET_VALUE_STRING || value->kind == RAMET_VALUE_BINARY ||
                   value->kind >= RAMET_VALUE_LIST) {
            w->cell.len = 0;
            rt_put_plain(&w->cell, value, field->type);
            const char *cell = rt_buf_text(&w->cell);
            rt_chars text = {cell, cell + (w->cell.failed ? 0 : w->cell.len)};
            /* Unquoted, a row could be taken for a repeat of the header. */
            add_csv_text(w, text, strcmp(text.at, field->name) == 0);
        } else {
            rt_put_plain(&w->out, value, field->type);
        }
    }
    /* A row of nulls must not look like a blank one. */
    rt_put_chars(&w->out, nulls == row->as.list.count ? "\\N\n" : "\n");
}

static ramet_status flush(rt_batch_writer *base, ramet_error *err) {
    writer *w = (writer *)base;
    if (w->out.failed || w->cell.failed) return rt_no_memory(err);
    size_t len = w->out.len;
    w->out.len = 0;
    return len ? w->sink->ops->write(w->sink, w->out.data, len, err) : RAMET_OK;
}

static ramet_status add_row(void *context, const ramet_value *row, rt_arena *arena,
                            ramet_error *err) {
    (void)arena;
    writer *w = context;
    size_t before = w->out.len;
    if (w->format == RT_AS_JSONL) {
        rt_put_json(&w->out, row, w->type);
        rt_put_u8(&w->out, '\n');
    } else {
        add_csv_row(w, row);
    }
    w->base.bytes += w->out.len - before;
    return w->out.len >= FLUSH_BYTES ? flush(&w->base, err) : RAMET_OK;
}

static ramet_status add_batch(rt_batch_writer *base, const rt_column *batch, ramet_error *err) {
    return rt_each_row(batch, add_row, base, err);
}

static void destroy(void *object) {
    writer *w = object;
    rt_buf_release(&w->out);
    rt_buf_release(&w->cell);
    rt_unref(w->type);
}

ramet_status rt_text_writer_open(const rt_writing *how, const rt_field *schema, rt_sink *sink,
                                 rt_batch_writer **out, ramet_error *err) {
    writer *w = rt_object_new(sizeof *w, destroy);
    if (!w) return rt_no_memory(err);
    w->base.add = add_batch;
    w->base.finish = flush;
    w->format = how->format;
    w->guard_formulas = how->guard_formulas;
    w->type = rt_ref(schema->type);
    w->sink = sink;
    for (size_t i = 0; w->format != RT_AS_JSONL && i < w->type->child_count; i++) {
        const char *name = w->type->children[i].name;
        add_csv_separator(w, i);
        add_csv_text(w, (rt_chars){name, strchr(name, '\0')}, false);
    }
    if (w->format != RT_AS_JSONL) rt_put_u8(&w->out, '\n');
    w->base.bytes = w->out.len;
    *out = &w->base;
    return RAMET_OK;
}
