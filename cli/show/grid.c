#include "show/grid.h"

#include "common/terminal.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct {
    size_t end; /* In the grid's text. */
    size_t width;
} cell;

struct cli_grid {
    size_t columns;
    size_t max_width;
    bool heading_due;
    cli_text text;
    cell *cells;
    size_t count;
    struct {
        size_t width;
        bool right;
    } layout[];
};

cli_grid *cli_grid_new(size_t columns, bool headed, size_t max_width) {
    cli_grid *grid = cli_alloc(1, sizeof *grid + columns * sizeof grid->layout[0]);
    grid->columns = columns;
    grid->heading_due = headed;
    grid->max_width = max_width;
    return grid;
}

void cli_grid_add(cli_grid *grid, const char *text, size_t len, bool right) {
    size_t width = cli_add_visible(&grid->text, text, len, grid->max_width);
    size_t column = grid->count % grid->columns;
    grid->cells = cli_grow(grid->cells, grid->count, sizeof *grid->cells);
    grid->cells[grid->count++] = (cell){grid->text.len, width};
    if (width > grid->layout[column].width) grid->layout[column].width = width;
    grid->layout[column].right |= right;
}

static void print_row(cli_grid *grid, size_t first, size_t indent, cli_text *out) {
    /* Spaces are owed until text follows, so that no line ends in them. */
    size_t owed = indent;
    for (size_t column = 0; column < grid->columns; column++) {
        const cell *at = &grid->cells[first + column];
        size_t start = at == grid->cells ? 0 : at[-1].end;
        size_t padding = grid->layout[column].width - at->width;
        if (grid->layout[column].right) owed += padding;
        if (at->end > start) {
            cli_repeat(out, ' ', owed);
            cli_add(out, grid->text.data + start, at->end - start);
            owed = 0;
        }
        owed += 2 + (grid->layout[column].right ? 0 : padding);
    }
}

void cli_grid_print(cli_grid *grid, size_t indent, cli_text *out) {
    for (size_t first = 0; first < grid->count; first += grid->columns) {
        bool bold = grid->heading_due && cli_colour(STDOUT_FILENO);
        grid->heading_due = false;
        if (bold) cli_adds(out, "\033[1m");
        print_row(grid, first, indent, out);
        cli_adds(out, bold ? "\033[0m\n" : "\n");
    }
    grid->count = grid->text.len = 0;
}

void cli_grid_free(cli_grid *grid) {
    if (!grid) return;
    cli_text_free(&grid->text);
    free(grid->cells);
    free(grid);
}
