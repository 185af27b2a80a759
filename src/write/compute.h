/* Calling a user's function on the inputs of rows. */
#ifndef RT_WRITE_COMPUTE_H
#define RT_WRITE_COMPUTE_H

#include "base/pool.h"
#include "write/cursor.h"
#include "write/match.h"

typedef struct {
    ramet_fill_fn call;
    void *context;
    size_t batch_rows; /* The most that one call gets, or 0. Batches are bounded in bytes anyway. */
} rt_function;

/* It must not be moved. All zero is closed. */
typedef struct {
    rt_function function;
    rt_batch_cursor inputs;
    size_t left; /* Rows that the function has not been given. */
    struct rt_reading *ahead;
} rt_computer;

/* Borrows `rows` and `inputs`. To be released whatever the result. */
ramet_status rt_computer_open(rt_computer *computer, rt_function function, rt_rows rows,
                              const rt_columns *inputs, ramet_error *err);
void rt_computer_release(rt_computer *computer);

/* Gives the function's result for the next rows, which shares none of its memory, and the field
 * that it described it with, which the caller releases. The batch after is read meanwhile. */
ramet_status rt_computer_next(rt_computer *computer, rt_field *field, rt_column **out,
                              ramet_error *err);

#endif
