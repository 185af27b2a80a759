#include "storage/s3/xml.h"

#include <ctype.h>
#include <expat.h>

typedef struct {
    XML_Parser parser;
    rt_xml *xml;
    rt_buf text; /* Since the last tag. */
    bool no_memory;
} parsing;

static void on_start(void *context, const char *name, const char **attributes) {
    (void)name;
    (void)attributes;
    ((parsing *)context)->text.len = 0;
}

static void on_text(void *context, const char *text, int len) {
    rt_put(&((parsing *)context)->text, text, (size_t)len);
}

static void on_end(void *context, const char *name) {
    parsing *p = context;
    rt_xml_element element = {rt_arena_copy(&p->xml->arena, rt_str(name)),
                              rt_arena_copy(&p->xml->arena, rt_buf_bytes(&p->text))};
    p->no_memory |= !element.name || !element.text || !rt_vec_push(&p->xml->elements, element);
    p->text.len = 0;
}

/* No reply of S3 has a DTD, and refusing one rules out entities that expand. */
static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_subset) {
    (void)name;
    (void)system_id;
    (void)public_id;
    (void)has_subset;
    XML_StopParser(((parsing *)context)->parser, XML_FALSE);
}

bool rt_xml_parse(rt_bytes text, rt_xml *xml) {
    /* A slow reply starts with spaces, which keep its connection alive. */
    while (text.len && isspace(text.data[0])) text = (rt_bytes){text.data + 1, text.len - 1};
    if (!text.len || text.len > INT32_MAX) return true;
    parsing p = {.parser = XML_ParserCreate(NULL), .xml = xml};
    if (!p.parser) return false;
    XML_SetUserData(p.parser, &p);
    XML_SetElementHandler(p.parser, on_start, on_end);
    XML_SetCharacterDataHandler(p.parser, on_text);
    XML_SetStartDoctypeDeclHandler(p.parser, on_doctype);
    bool whole =
        XML_Parse(p.parser, (const char *)text.data, (int)text.len, XML_TRUE) == XML_STATUS_OK;
    p.no_memory |= p.text.failed || XML_GetErrorCode(p.parser) == XML_ERROR_NO_MEMORY;
    if (!whole || p.no_memory) rt_xml_release(xml);
    XML_ParserFree(p.parser);
    rt_buf_release(&p.text);
    return !p.no_memory;
}

const char *rt_xml_root(const rt_xml *xml) {
    return xml->elements.count ? xml->elements.items[xml->elements.count - 1].name : "";
}

const char *rt_xml_text(const rt_xml *xml, const char *name) {
    for (size_t i = 0; i < xml->elements.count; i++) {
        if (strcmp(xml->elements.items[i].name, name) == 0) return xml->elements.items[i].text;
    }
    return "";
}

void rt_xml_release(rt_xml *xml) {
    rt_free(xml->elements.items);
    rt_arena_release(&xml->arena);
    *xml = (rt_xml){0};
}

void rt_xml_put(rt_buf *out, const char *name, const char *text) {
    rt_put_format(out, "<%s>", name);
    for (; *text; text++) {
        if ((uint8_t)*text < ' ' || strchr("<>&", *text)) {
            rt_put_format(out, "&#%d;", *text);
        } else {
            rt_put_u8(out, (uint8_t)*text);
        }
    }
    rt_put_format(out, "</%s>", name);
}
