/* Fields, values and columns that a test spells out. */
#ifndef RT_TEST_LITERALS_H
#define RT_TEST_LITERALS_H

#include "arrow/column.h"

/* A field from a short description, whose types are Arrow format strings: "i", "+l(u)",
 * "+s(a=l b=u!)", "c{u}" for a dictionary, "c<{u}" for an ordered one. "!" forbids nulls. */
rt_field test_field(const char *description);
/* A value from JSON, valid while the arena is. Objects are structs. */
ramet_value test_value(const char *json, rt_arena *arena);
/* A column of that field, from a JSON array of its values. */
rt_column *test_column(const char *description, const char *json);
/* The column's values are that JSON array, spelt as rt_value_json() does. */
void test_assert_json(const rt_column *column, const char *json);

/* That of test_field(), exported. */
struct ArrowSchema test_schema(const char *description);

#endif
