/* A publication is the pins that have its location as their note: one for each snapshot, and a
 * draft for each publisher at work. See docs/format/iceberg.md. */
#ifndef RT_PUBLISH_PINS_H
#define RT_PUBLISH_PINS_H

#include "state/repo.h"

typedef struct {
    uint64_t table;
    uint64_t sequence;     /* Iceberg's number for the snapshot; 0 in a draft. */
    rt_id attempt;         /* The files that were written for it start with this. */
    const rt_label *label; /* Borrowed. Only a list has it. */
} rt_publication_pin;

typedef RT_VEC(rt_publication_pin) rt_publication_pins;

typedef struct {
    char text[96];
} rt_publication_pin_text;

rt_publication_pin_text rt_publication_pin_name(const rt_publication_pin *pin);
/* False for any other pin. */
bool rt_publication_pin_parse(const char *name, rt_publication_pin *out);

static inline bool rt_publication_pin_is_at(const rt_publication_pin *pin, const char *note) {
    return pin->label->note && strcmp(pin->label->note, note) == 0;
}

typedef bool (*rt_pin_test)(const void *context, const rt_publication_pin *pin);

/* Appends those that pass `test`, or all if that is NULL, with the highest sequence first. */
ramet_status rt_publication_pins_list(const rt_refs *refs, rt_pin_test test, const void *context,
                                      rt_publication_pins *out, ramet_error *err);
/* Adds the removal of those that pass to a record of the catalog, and gives their count. */
size_t rt_publication_pins_unlabel(const rt_refs *refs, rt_pin_test test, const void *context,
                                   rt_buf *record);
/* Removes them in one record. `count` may be NULL. */
ramet_status rt_publication_pins_drop(rt_repo *repo, rt_pin_test test, const void *context,
                                      size_t *count, ramet_error *err);

#endif
