/* The file of a vector index: a sorted file with one list in each page, and all else in its header.
 * It covers the rows of some segments, end to end. */
#ifndef RT_SEARCH_IVF_FILE_H
#define RT_SEARCH_IVF_FILE_H

#include "index/sorted.h"
#include "search/ivf/gaps.h"

typedef struct {
    rt_space space;
    rt_coding coding;
    uint64_t rows;
    rt_gaps gaps;
    rt_bytes odd_rows; /* 32 bits each: those that have a vector which no list could take. */
    rt_bytes centres;  /* Of the lists, as rt_centres_pack() gives them. */
} rt_ivf_header;

void rt_ivf_header_encode(const rt_ivf_header *header, rt_buf *out);
ramet_status rt_ivf_add_list(rt_sorted_writer *writer, rt_bytes list, ramet_error *err);

/* Threads may share it. All zero is closed. */
typedef struct {
    rt_sorted sorted;
    rt_ivf_header header;
    size_t list_count;
} rt_ivf_file;

/* Close it whatever the result. */
ramet_status rt_ivf_open(const rt_bases *bases, const rt_sidecar *sidecar, const rt_kernel *kernel,
                         rt_ivf_file *out, ramet_error *err);
void rt_ivf_close(rt_ivf_file *file);
/* The list that a page of the file holds. */
ramet_status rt_ivf_list(const rt_ivf_file *file, const rt_page *page, rt_list *out,
                         ramet_error *err);

#endif
