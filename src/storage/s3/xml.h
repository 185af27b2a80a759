/* The XML of S3's requests and replies. */
#ifndef RT_STORAGE_S3_XML_H
#define RT_STORAGE_S3_XML_H

#include "base/codec.h"

typedef struct {
    const char *name;
    char *text; /* Empty if it has children. */
} rt_xml_element;

/* Elements in the order in which they close, so children come before their parent. All zero is
 * empty. */
typedef struct {
    RT_VEC(rt_xml_element) elements;
    rt_arena arena;
} rt_xml;

/* Leaves `xml` empty unless `text` is a whole document. False if memory ran out. */
bool rt_xml_parse(rt_bytes text, rt_xml *xml);
/* The name of the root, and the text of the first element of a name. "" if there is none. */
const char *rt_xml_root(const rt_xml *xml);
const char *rt_xml_text(const rt_xml *xml, const char *name);
void rt_xml_release(rt_xml *xml);

/* Appends an element that holds `text`. */
void rt_xml_put(rt_buf *out, const char *name, const char *text);

#endif
