#include "publish/pins.h"

#include <stdio.h>
#include <stdlib.h>

#include "log/catalog_commit.h"

#define PREFIX "iceberg-"

rt_publication_pin_text rt_publication_pin_name(const rt_publication_pin *pin) {
    rt_publication_pin_text name;
    (void)snprintf(name.text, sizeof name.text, PREFIX "%016" PRIx64 "-%" PRIu64 "-%s", pin->table,
                   pin->sequence, rt_id_format(pin->attempt).text);
    return name;
}

bool rt_publication_pin_parse(const char *name, rt_publication_pin *out) {
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0) return false;
    char *rest = NULL;
    *out = (rt_publication_pin){.table = strtoull(name + strlen(PREFIX), &rest, 16)};
    if (*rest != '-') return false;
    out->sequence = strtoull(rest + 1, &rest, 10);
    return strlen(rest) == sizeof(rt_id_text) && rt_id_parse(rest + 1, &out->attempt) &&
           strcmp(name, rt_publication_pin_name(out).text) == 0;
}

static bool passes(const rt_label *label, rt_pin_test test, const void *context,
                   rt_publication_pin *pin) {
    if (!rt_publication_pin_parse(label->name, pin)) return false;
    pin->label = label;
    return !test || test(context, pin);
}

static int newest_first(const void *left, const void *right) {
    const rt_publication_pin *a = left;
    const rt_publication_pin *b = right;
    return a->sequence != b->sequence ? (a->sequence < b->sequence ? 1 : -1)
                                      : strcmp(a->label->name, b->label->name);
}

ramet_status rt_publication_pins_list(const rt_refs *refs, rt_pin_test test, const void *context,
                                      rt_publication_pins *out, ramet_error *err) {
    for (size_t i = 0; i < refs->pin_count; i++) {
        rt_publication_pin pin;
        if (passes(refs->pins[i], test, context, &pin) && !rt_vec_push(out, pin))
            return rt_no_memory(err);
    }
    if (out->count > 0) qsort(out->items, out->count, sizeof *out->items, newest_first);
    return RAMET_OK;
}

size_t rt_publication_pins_unlabel(const rt_refs *refs, rt_pin_test test, const void *context,
                                   rt_buf *record) {
    size_t count = 0;
    for (size_t i = 0; i < refs->pin_count; i++) {
        rt_publication_pin pin;
        if (!passes(refs->pins[i], test, context, &pin)) continue;
        rt_change_unlabel(record, RT_LABEL_PIN, pin.label->name);
        count++;
    }
    return count;
}

typedef struct {
    rt_pin_test test;
    const void *context;
    size_t *count;
} removal;

static ramet_status plan_removal(const void *request, const rt_refs *refs, rt_buf *record,
                                 ramet_error *err) {
    const removal *job = request;
    size_t count = rt_publication_pins_unlabel(refs, job->test, job->context, record);
    if (job->count) *job->count = count;
    return rt_buf_status(record, err);
}

ramet_status rt_publication_pins_drop(rt_repo *repo, rt_pin_test test, const void *context,
                                      size_t *count, ramet_error *err) {
    return rt_catalog_commit(repo->catalog, plan_removal, &(removal){test, context, count}, NULL,
                             err);
}
