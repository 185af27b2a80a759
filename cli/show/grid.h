/* Aligned tables. Cells are added row by row, and are escaped and measured as they come. */
#ifndef CLI_GRID_H
#define CLI_GRID_H

#include "common/support.h"

typedef struct cli_grid cli_grid;

/* If `headed`, the first row is the heading. Cells are cut at `max_width`. */
cli_grid *cli_grid_new(size_t columns, bool headed, size_t max_width);
/* A column with a `right` cell is aligned to the right. */
void cli_grid_add(cli_grid *grid, const char *text, size_t len, bool right);
/* Writes the rows added since the last call. Columns never get narrower. */
void cli_grid_print(cli_grid *grid, size_t indent, cli_text *out);
void cli_grid_free(cli_grid *grid);

static inline void cli_grid_adds(cli_grid *grid, const char *text) {
    cli_grid_add(grid, text, strlen(text), false);
}

#endif
