/* Media types by extension. The table is built in, so that every machine imports the same rows. */
#include "exchange/mime.h"

#include <strings.h>

static const struct {
    const char *extension;
    const char *type;
} types[] = {
    {"png", "image/png"},
    {"jpg", "image/jpeg"},
    {"jpeg", "image/jpeg"},
    {"gif", "image/gif"},
    {"webp", "image/webp"},
    {"avif", "image/avif"},
    {"heic", "image/heic"},
    {"bmp", "image/bmp"},
    {"tif", "image/tiff"},
    {"tiff", "image/tiff"},
    {"svg", "image/svg+xml"},
    {"jxl", "image/jxl"},
    {"ogg", "audio/ogg"},
    {"oga", "audio/ogg"},
    {"opus", "audio/ogg"},
    {"mp3", "audio/mpeg"},
    {"wav", "audio/wav"},
    {"flac", "audio/flac"},
    {"m4a", "audio/mp4"},
    {"aac", "audio/aac"},
    {"mp4", "video/mp4"},
    {"m4v", "video/mp4"},
    {"mov", "video/quicktime"},
    {"webm", "video/webm"},
    {"mkv", "video/x-matroska"},
    {"avi", "video/x-msvideo"},
    {"mpg", "video/mpeg"},
    {"mpeg", "video/mpeg"},
    {"ogv", "video/ogg"},
    {"txt", "text/plain"},
    {"md", "text/markdown"},
    {"csv", "text/csv"},
    {"tsv", "text/tab-separated-values"},
    {"html", "text/html"},
    {"htm", "text/html"},
    {"css", "text/css"},
    {"js", "text/javascript"},
    {"vtt", "text/vtt"},
    {"json", "application/json"},
    {"jsonl", "application/jsonl"},
    {"xml", "application/xml"},
    {"yaml", "application/yaml"},
    {"yml", "application/yaml"},
    {"pdf", "application/pdf"},
    {"zip", "application/zip"},
    {"gz", "application/gzip"},
    {"zst", "application/zstd"},
    {"tar", "application/x-tar"},
    {"dcm", "application/dicom"},
    {"parquet", "application/vnd.apache.parquet"},
    {"arrow", "application/vnd.apache.arrow.file"},
    {"glb", "model/gltf-binary"},
};

static const char *type_of(const char *extension) {
    for (size_t i = 0; i < RT_COUNT(types); i++) {
        if (strcasecmp(extension, types[i].extension) == 0) return types[i].type;
    }
    return NULL;
}

static const char *last_part(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

const char *rt_mime_type(const char *name) {
    const char *type = strchr(name, '.') ? type_of(last_part(name)) : NULL;
    return type ? type : "application/octet-stream";
}

bool rt_has_known_extension(const char *name) { return type_of(last_part(name)) != NULL; }

const char *rt_extension_by_content(rt_bytes head) {
    static const struct {
        size_t at;
        const char *magic;
        const char *extension;
    } KNOWN[] = {{0, "\x89PNG", "png"},   {0, "\xff\xd8\xff", "jpg"},
                 {0, "GIF8", "gif"},      {8, "WEBP", "webp"},
                 {0, "II*", "tif"},       {4, "ftypavif", "avif"},
                 {4, "ftypheic", "heic"}, {4, "ftypM4A", "m4a"},
                 {4, "ftyp", "mp4"},      {8, "WAVE", "wav"},
                 {0, "OggS", "ogg"},      {0, "fLaC", "flac"},
                 {0, "ID3", "mp3"},       {0, "\x1a\x45\xdf\xa3", "mkv"},
                 {0, "%PDF", "pdf"},      {0, "\x93NUMPY", "npy"}};
    for (size_t i = 0; i < RT_COUNT(KNOWN); i++) {
        size_t at = KNOWN[i].at, len = strlen(KNOWN[i].magic);
        if (head.len >= at + len && memcmp(head.data + at, KNOWN[i].magic, len) == 0)
            return KNOWN[i].extension;
    }
    return NULL;
}

bool rt_is_file_column(const char *name) {
    const rt_names columns = {(const char *[]){"path", "size", "mtime", "mime", "data"}, 5, 5};
    return rt_names_have(&columns, name);
}

rt_member_kind rt_member_kind_of(const char *extension) {
    const char *last = last_part(extension);
    if (rt_is_word(last, "cls|cls2|index|inx|id")) return RT_MEMBER_LABEL;
    return rt_is_word(last, "txt|text|json|jsn") ? RT_MEMBER_TEXT : RT_MEMBER_PAYLOAD;
}
