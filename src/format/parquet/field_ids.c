#include "format/parquet/field_ids.h"

#include "format/parquet/reader.h"

static bool add_ids(rt_field_ids *ids, const rt_type *type, uint64_t hash) {
    bool room = rt_vec_push(ids, rt_field_id_of(hash));
    const rt_type *holder = type->id == RT_MAP ? type->children[0].type : type;
    for (size_t i = 0; i < holder->child_count && room; i++) {
        const char *name = type->id == RT_STRUCT ? holder->children[i].name : "element";
        if (type->id == RT_MAP) name = i == 0 ? "key" : "value";
        room = add_ids(ids, holder->children[i].type, rt_field_hash_of_child(hash, name));
    }
    return room;
}

ramet_status rt_field_ids_add(rt_field_ids *ids, const rt_type *type, uint64_t column_id,
                              ramet_error *err) {
    return add_ids(ids, type, rt_field_hash_of_column(column_id)) ? RAMET_OK : rt_no_memory(err);
}

bool rt_parquet_shows(const rt_format_reader *reader, const rt_field_ids *ids) {
    const rt_pq_reader *file = (const rt_pq_reader *)reader;
    for (size_t i = 0; i < file->chunk_count; i++) {
        if (file->chunks[i].blocks[RT_PQ_BLOCK_EXACT].len > 0) return false;
    }
    size_t found = 0;
    for (size_t i = 1; i < file->footer.schema.count; i++) {
        const rt_pq_element *element = &file->footer.schema.items[i];
        if (element->repetition == RT_PQ_REPEATED) continue;
        bool is_unsigned = RT_PQ_HAS(element, RT_PQ_ELEMENT_CONVERTED) &&
                           element->converted >= RT_PQ_OLD_UINT8 &&
                           element->converted < RT_PQ_OLD_INT8;
        if (is_unsigned || found == ids->count || !RT_PQ_HAS(element, RT_PQ_ELEMENT_ID) ||
            element->id != ids->items[found++]) {
            return false;
        }
    }
    return found == ids->count;
}
