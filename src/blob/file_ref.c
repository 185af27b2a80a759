/* The names of a store's files, and the stored form of a reference to one. */
#include "blob/bases.h"

static const struct {
    const char *folder;
    const char *suffix;
} names[RT_FILE_KIND_COUNT] = {
    [RT_FILE_PARQUET] = {"data/", ".parquet"}, [RT_FILE_ARROW] = {"data/", ".arrow"},
    [RT_FILE_KEYS] = {"index/", ".keys"},      [RT_FILE_SECONDARY] = {"index/", ".btree"},
    [RT_FILE_TEXT] = {"index/", ".text"},      [RT_FILE_PAYLOADS] = {"index/", ".payloads"},
    [RT_FILE_PART] = {"index/", ".part"},      [RT_FILE_BLOB] = {"_blobs/", ".blob"},
    [RT_FILE_INDEX] = {"index/", ".index"},    [RT_FILE_SPAN] = {"index/", ".span"},
};

rt_file_path rt_file_path_of(rt_file_kind kind, rt_id id) {
    rt_file_path path = {{0}};
    rt_id_text name = rt_id_format(id);
    stpcpy(stpcpy(stpcpy(path.text, names[kind].folder), name.text), names[kind].suffix);
    return path;
}

ramet_status rt_file_ref_open(const rt_bases *bases, const rt_file_ref *ref, rt_file **out,
                              ramet_error *err) {
    rt_file_path path = rt_file_path_of(ref->kind, ref->id);
    return rt_bases_open(bases, ref->base, rt_str(path.text), false, out, err);
}

rt_cache_key rt_file_ref_key(const rt_bases *bases, const rt_file_ref *ref, uint64_t first,
                             uint64_t count) {
    return (rt_cache_key){ref->fingerprint.digest, first,
                          rt_bases_origin(bases, ref->base) + count};
}

void rt_file_ref_encode(const rt_file_ref *ref, rt_buf *out) {
    rt_put_u8(out, (uint8_t)ref->kind);
    rt_put_id(out, ref->base);
    rt_put_id(out, ref->id);
    rt_put_varint(out, ref->fingerprint.size);
    rt_put_varint(out, ref->fingerprint.footer_bytes);
    rt_put(out, &ref->fingerprint.digest, sizeof ref->fingerprint.digest);
}

rt_file_ref rt_file_ref_decode(rt_in *in) {
    rt_file_ref ref = {0};
    uint8_t kind = rt_get_u8(in);
    ref.base = rt_get_id(in);
    ref.id = rt_get_id(in);
    ref.fingerprint.size = rt_get_varint(in);
    uint64_t footer_bytes = rt_get_varint(in);
    rt_get_into(in, &ref.fingerprint.digest, sizeof ref.fingerprint.digest);
    if (kind >= RT_FILE_KIND_COUNT || footer_bytes > UINT32_MAX) rt_in_fail(in);
    if (in->failed) return (rt_file_ref){0};
    ref.kind = kind;
    ref.fingerprint.footer_bytes = (uint32_t)footer_bytes;
    return ref;
}
