#include "exchange/import/reader.h"

ramet_status rt_rows_open(const rt_input *input, const rt_reading *options, rt_row_reader **out,
                          ramet_error *err) {
    static rt_open_rows_fn *const OPENERS[] = {
        [RT_FROM_CSV] = rt_csv_open,
        [RT_FROM_TSV] = rt_csv_open,
        [RT_FROM_JSON] = rt_json_rows_open,
        [RT_FROM_JSONL] = rt_json_rows_open,
        [RT_FROM_PARQUET] = rt_arrow_rows_open,
        [RT_FROM_ARROW] = rt_arrow_rows_open,
        [RT_FROM_TAR] = rt_webdataset_open,
        [RT_FROM_FOLDER] = rt_folder_open,
        [RT_FROM_MEDIA] = rt_media_open,
    };
    return OPENERS[input->format](input, options, out, err);
}

ramet_status rt_rows_opened(rt_row_reader *reader, ramet_status status, rt_row_reader **out) {
    if (status == RAMET_OK) *out = rt_ref(reader);
    rt_unref(reader);
    return status;
}

void rt_row_reader_locate(const rt_row_reader *reader, ramet_error *err) {
    if (reader->unit) {
        rt_error_prefix(err, "%s, %s %" PRIu64, reader->label, reader->unit, reader->position);
    } else {
        rt_error_prefix(err, "%s", reader->label);
    }
}

bool rt_place_value(const rt_place *place, rt_arena *arena, ramet_value *out) {
    rt_place *copy = rt_arena_alloc(arena, 1, sizeof *copy);
    if (!copy) return false;
    *copy = *place;
    copy->path = rt_arena_copy(arena, rt_str(place->path));
    out->kind = RT_VALUE_PLACE;
    out->as.bytes.data = copy;
    return copy->path != NULL;
}
