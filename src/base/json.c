#include "base/json.h"

#include "base/text.h"

static void put_quoted(rt_buf *json, rt_bytes text) {
    rt_put_u8(json, '"');
    while (text.len > 0) {
        size_t valid = rt_utf8_prefix(text);
        for (size_t i = 0; i < valid; i++) {
            uint8_t byte = text.data[i];
            if (byte == '"' || byte == '\\') rt_put_u8(json, '\\');
            if (byte < 0x20 || byte == 0x7f) {
                rt_put_format(json, "\\u%04x", byte);
            } else {
                rt_put_u8(json, byte);
            }
        }
        if (valid == text.len) break;
        rt_put_format(json, "\\ufffd");
        text = (rt_bytes){text.data + valid + 1, text.len - valid - 1};
    }
    rt_put_u8(json, '"');
}

static void begin_value(rt_buf *json, const char *name) {
    if (json->len > 0 && !strchr("{[", json->data[json->len - 1])) rt_put_u8(json, ',');
    if (!name) return;
    put_quoted(json, rt_str(name));
    rt_put_u8(json, ':');
}

void rt_json_open(rt_buf *json, const char *name, char bracket) {
    begin_value(json, name);
    rt_put_u8(json, (uint8_t)bracket);
}

void rt_json_close(rt_buf *json, char bracket) { rt_put_u8(json, (uint8_t)bracket); }

void rt_json_text(rt_buf *json, const char *name, rt_bytes text) {
    begin_value(json, name);
    put_quoted(json, text);
}

void rt_json_raw(rt_buf *json, const char *name, const char *encoded) {
    begin_value(json, name);
    rt_put(json, encoded, strlen(encoded));
}

void rt_json_string(rt_buf *json, const char *name, const char *text) {
    if (text) {
        rt_json_text(json, name, rt_str(text));
    } else {
        rt_json_raw(json, name, "null");
    }
}

void rt_json_uint(rt_buf *json, const char *name, uint64_t value) {
    begin_value(json, name);
    rt_put_format(json, "%" PRIu64, value);
}

void rt_json_int(rt_buf *json, const char *name, int64_t value) {
    begin_value(json, name);
    rt_put_format(json, "%" PRId64, value);
}

void rt_json_bool(rt_buf *json, const char *name, bool value) {
    rt_json_raw(json, name, value ? "true" : "false");
}

ramet_status rt_json_finish(rt_buf *json, char **out, ramet_error *err) {
    rt_put_u8(json, 0);
    ramet_status status = out ? rt_buf_status(json, err) : RAMET_OK;
    if (status == RAMET_OK && out) {
        *out = (char *)json->data;
        json->data = NULL;
    }
    rt_buf_release(json);
    return status;
}
