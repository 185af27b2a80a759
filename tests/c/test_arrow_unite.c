/* Uniting and growing fields. */
#include "arrow/shape.h"
#include "arrow/unite.h"
#include "support/check.h"
#include "support/columns.h"
#include "support/literals.h"

typedef ramet_status (*unite_fn)(const rt_field *a, const rt_field *b, rt_field *out,
                                 ramet_error *err);

static void assert_gives(unite_fn unite, const char *first, const char *second,
                         const char *result) {
    rt_field a = test_field(first);
    rt_field b = test_field(second);
    rt_field wanted = test_field(result);
    rt_field got;
    CHECK_OK(unite(&a, &b, &got, &test_err));
    assert_string_equal(rt_type_name(got.type).text, rt_type_name(wanted.type).text);
    CHECK(got.nullable == wanted.nullable);
    rt_field_release(&got);
    rt_field_release(&wanted);
    rt_field_release(&b);
    rt_field_release(&a);
}

static void test_a_third_type_holds_both(void **state) {
    (void)state;
    static const char *const CASES[][3] = {
        {"n", "u", "u"},
        {"i!", "l!", "l!"},
        {"i!", "i", "i"},
        {"c", "C", "s"},
        {"I", "s", "l"},
        {"L", "c", "d:20,0"},
        {"f", "g", "g"},
        {"l", "g", "g"},
        {"i", "f", "g"},
        {"s", "e", "f"},
        {"d:5,2", "i", "d:12,2"},
        {"d:38,0", "d:3,2", "d:40,2,256"},
        {"u", "U", "U"},
        {"u", "z", "z"},
        {"w:2", "w:3", "z"},
        {"tdD", "tss:", "tss:"},
        {"tsm:", "tsu:", "tsu:"},
        {"tts", "ttn", "ttn"},
        {"c{u}", "U", "U"},
        {"c{u}", "i{u}", "i{u}"},
        {"+l(n)", "+L(i)", "+L(i)"},
        {"+w:2(f)", "+w:2(g)", "+w:2(g)"},
        {"+w:2(f)", "+w:3(f)", "+l(f)"},
        {"+m(+s(k=u v=i))", "+m(+s(key=u value=f))", "+m(+s(k=u v=g))"}};
    for (size_t i = 0; i < RT_COUNT(CASES); i++) {
        assert_gives(rt_field_unite, CASES[i][0], CASES[i][1], CASES[i][2]);
        assert_gives(rt_field_unite, CASES[i][1], CASES[i][0], CASES[i][2]);
    }
    assert_gives(rt_field_unite, "+s(a=i! b=+l(+s(x=n)) c=u!)", "+s(d=b! b=+l(+s(y=u x=f)) a=l!)",
                 "+s(a=l! b=+l(+s(x=f y=u)) c=u d=b)");
}

static void test_unlike_types_are_named(void **state) {
    (void)state;
    rt_field a = test_field("+s(doc=+s(n=l at=tss:))");
    rt_field b = test_field("+s(doc=+s(n=u))");
    rt_field c = test_field("+s(doc=+s(at=tss:UTC))");
    rt_field got;
    CHECK_FAILS(RAMET_INVALID, "\"doc\": field \"n\": no type holds both int64 and string",
                rt_field_unite(&a, &b, &got, &test_err));
    CHECK_FAILS(RAMET_INVALID, "tz=UTC", rt_field_unite(&a, &c, &got, &test_err));
    rt_field_release(&a);
    rt_field_release(&b);
    rt_field_release(&c);
}

static void test_stored_types_only_widen(void **state) {
    (void)state;
    static const char *const CASES[][3] = {{"l", "g", "l"},
                                           {"i!", "l", "l!"},
                                           {"i", "f", "g"},
                                           {"u", "U", "u"},
                                           {"u", "l", "u"},
                                           {"tss:", "tsn:", "tss:"},
                                           {"+w:2(f)", "+l(g)", "+w:2(g)"},
                                           {"c{u}", "U", "c{u}"},
                                           {"+s(a=i! b=u!)", "+s(c=n a=l)", "+s(a=l! b=u! c=n)"}};
    for (size_t i = 0; i < RT_COUNT(CASES); i++)
        assert_gives(rt_field_grow, CASES[i][0], CASES[i][1], CASES[i][2]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_third_type_holds_both),
        cmocka_unit_test(test_unlike_types_are_named),
        cmocka_unit_test(test_stored_types_only_widen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
