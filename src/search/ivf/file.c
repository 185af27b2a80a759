#include "search/ivf/file.h"

#include <math.h>

#include "index/kinds.h"
#include "search/ivf/centres.h"

void rt_ivf_header_encode(const rt_ivf_header *header, rt_buf *out) {
    const rt_space *space = &header->space;
    rt_put_u8(out, (uint8_t)space->metric);
    rt_put_u8(out, (uint8_t)header->coding.bits);
    rt_put_varint(out, space->given);
    rt_put_varint(out, header->rows);
    rt_put(out, &space->length, sizeof space->length);
    rt_put(out, space->mean, space->given * sizeof *space->mean);
    rt_put(out, &header->gaps, sizeof header->gaps);
    rt_put_bytes(out, header->odd_rows);
    rt_put_bytes(out, header->centres);
}

ramet_status rt_ivf_add_list(rt_sorted_writer *writer, rt_bytes list, ramet_error *err) {
    ramet_status status = rt_sorted_add(writer, rt_str(""), list, err);
    return status == RAMET_OK ? rt_sorted_end_page(writer, err) : status;
}

ramet_status rt_ivf_open(const rt_bases *bases, const rt_sidecar *sidecar, const rt_kernel *kernel,
                         rt_ivf_file *out, ramet_error *err) {
    *out = (rt_ivf_file){0};
    ramet_status status = rt_sorted_open(bases, sidecar, RT_FILE_INDEX, &out->sorted, err);
    if (status != RAMET_OK) return status;
    out->list_count = out->sorted.footer->page_count;
    rt_ivf_header *header = &out->header;
    rt_in in = rt_in_of(out->sorted.footer->header);
    uint8_t metric = rt_get_u8(&in);
    uint8_t bits = rt_get_u8(&in);
    uint64_t given = rt_get_varint(&in);
    header->rows = rt_get_varint(&in);
    if (metric > RAMET_METRIC_DOT || (bits != 0 && bits != 2 && bits != 4) || given == 0 ||
        given > RT_MAX_INDEX_DIMENSIONS || header->rows > RT_IVF_MOST_ROWS) {
        return rt_sorted_malformed(&out->sorted, err);
    }
    rt_space *space = &header->space;
    status = rt_space_start(space, kernel, (ramet_metric)metric, given, err);
    if (status != RAMET_OK) return status;
    header->coding = (rt_coding){space->dimensions, bits};
    rt_get_into(&in, &space->length, sizeof space->length);
    rt_get_into(&in, space->mean, given * sizeof *space->mean);
    rt_get_into(&in, &header->gaps, sizeof header->gaps);
    header->odd_rows = rt_get_bytes(&in);
    header->centres = rt_get_bytes(&in);
    rt_in centres = rt_in_of(header->centres);
    size_t count = 0;
    for (rt_list piece; rt_centres_parse(space->dimensions, &centres, &piece);)
        count += piece.row_count;
    bool sound = !in.failed && !centres.failed && count == out->list_count &&
                 header->odd_rows.len % sizeof(uint32_t) == 0 && isnormal(space->length);
    return sound ? RAMET_OK : rt_sorted_malformed(&out->sorted, err);
}

void rt_ivf_close(rt_ivf_file *file) {
    rt_space_release(&file->header.space);
    rt_sorted_close(&file->sorted);
}

ramet_status rt_ivf_list(const rt_ivf_file *file, const rt_page *page, rt_list *out,
                         ramet_error *err) {
    rt_in in = {page->data + (1 + page->restart_count) * sizeof(uint16_t), page->entry_bytes,
                false};
    rt_get(&in, 2); /* The entry's empty key. */
    return rt_list_parse(file->header.coding, rt_get_bytes(&in), out)
               ? RAMET_OK
               : rt_sorted_malformed(&file->sorted, err);
}
