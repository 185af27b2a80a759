/* Help and the manual page, written from the table of commands. */
#include "commands/call.h"

enum { LINE_WIDTH = 80, HELP_COLUMN = 28 };

static const char tagline[] = "an embedded table store for multimodal data, with git-like branches";
static const char about_stores[] =
    "STORE is a folder, or s3://bucket/prefix. Only import makes a store.";

/* Continues a line that has reached `column`, and wraps to that column. */
static void add_wrapped(cli_text *out, const char *text, size_t column) {
    for (size_t at = column; *text;) {
        size_t len = strcspn(text, " ");
        if (at > column && at + 1 + len > LINE_WIDTH) {
            cli_addc(out, '\n');
            cli_repeat(out, ' ', at = column);
        } else if (at > column) {
            cli_addc(out, ' ');
            at++;
        }
        cli_add(out, text, len);
        at += len;
        text += len + (text[len] == ' ');
    }
    cli_addc(out, '\n');
}

static void add_spelling(cli_text *out, const cli_option *option) {
    if (option->letter) cli_addf(out, "-%c, ", option->letter);
    cli_addf(out, "--%s", option->name);
    if (option->value) cli_addf(out, " %s", option->value);
}

void cli_explain(const cli_command *command, cli_text *out) {
    cli_addf(out, "%s.\n\nUsage: ramet %s %s%s[OPTIONS]\n\n", command->summary, command->name,
             command->operands, *command->operands ? " " : "");
    add_wrapped(out, command->details, 0);
    cli_adds(out, "\nOptions:\n");
    for (cli_option_id id = 0; id < OPT_END; id++) {
        if (!cli_takes(command, id)) continue;
        size_t start = out->len;
        cli_repeat(out, ' ', cli_options[id].letter ? 2 : 6);
        add_spelling(out, &cli_options[id]);
        if (out->len - start + 2 > HELP_COLUMN) {
            cli_addc(out, '\n');
            start = out->len;
        }
        cli_repeat(out, ' ', HELP_COLUMN - (out->len - start));
        add_wrapped(out, cli_options[id].help, HELP_COLUMN);
    }
    cli_adds(out, "\nExamples:\n  ");
    for (const char *at = command->examples; *at; at++) {
        cli_addc(out, *at);
        if (*at == '\n') cli_adds(out, "  ");
    }
    cli_addc(out, '\n');
}

ramet_status cli_help(cli_call *call, ramet_error *err) {
    cli_text *out = &call->out.text;
    const cli_command *command = NULL;
    if (call->operands.count > 0) {
        ramet_status status = cli_find_command(cli_operand(call, 0), &command, err);
        if (status == RAMET_OK) cli_explain(command, out);
        return status;
    }
    cli_addf(out, "Ramet is %s.\n\nUsage: ramet COMMAND STORE ...\n\n%s\n\nCommands:\n", tagline,
             about_stores);
    for (command = cli_commands; command->name; command++) {
        cli_addf(out, "  %-12s%s\n", command->name, command->summary);
    }
    cli_adds(
        out,
        "\n\"ramet help COMMAND\" gives its options and examples, and \"ramet --version\" the\n"
        "release.\n");
    return RAMET_OK;
}

/* Appends a request, then the text on lines that roff takes literally. */
static void add_roff(cli_text *out, const char *request, const char *text) {
    cli_addf(out, "%s\n\\&", request);
    for (; *text; text++) {
        switch (*text) {
        case '-': cli_adds(out, "\\-"); break;
        case '\'': cli_adds(out, "\\(aq"); break;
        case '~': cli_adds(out, "\\(ti"); break;
        default: cli_addc(out, *text);
        }
    }
    cli_addc(out, '\n');
}

static void add_roff_item(cli_text *out, cli_text *term, const char *meaning) {
    add_roff(out, ".TP\n.B", cli_str(term));
    add_roff(out, ".", meaning);
    term->len = 0;
}

static void add_roff_options(cli_text *out, cli_option_set options) {
    cli_text term = {0};
    for (cli_option_id id = 0; id < OPT_END; id++) {
        if (!(options >> id & 1)) continue;
        add_spelling(&term, &cli_options[id]);
        add_roff_item(out, &term, cli_options[id].help);
    }
    cli_text_free(&term);
}

ramet_status cli_manual(cli_call *call, ramet_error *err) {
    (void)err;
    cli_text *out = &call->out.text, term = {0};
    cli_option_set shared = ~(cli_option_set)0 << OPT_BRANCH;
    cli_addf(out,
             ".TH RAMET 1 \"\" \"Ramet " RAMET_VERSION "\"\n.SH NAME\nramet \\- %s\n"
             ".SH SYNOPSIS\n.B ramet\n.I COMMAND STORE\n\\&...\n",
             tagline);
    add_roff(out, ".SH DESCRIPTION", about_stores);
    add_roff(out, ".SH OPTIONS", "Every command that opens a store takes these.");
    add_roff_options(out, shared);
    cli_adds(out, ".SH COMMANDS\n");
    for (const cli_command *command = cli_commands; command->name; command++) {
        cli_addf(out, ".SS \"ramet %s %s\"\n%s.\n", command->name, command->operands,
                 command->summary);
        add_roff(out, ".", command->details);
        add_roff_options(out, command->options & ~shared);
        add_roff(out, ".PP\n.EX", command->examples);
        cli_adds(out, ".EE\n");
    }
    cli_adds(out, ".SH EXIT STATUS\n");
    for (const cli_exit_code *exit_code = cli_exit_codes; exit_code->meaning; exit_code++) {
        cli_addf(&term, "%d", exit_code->code);
        add_roff_item(out, &term, exit_code->meaning);
    }
    cli_adds(out,
             ".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nIf not empty, turns colour off.\n"
             ".TP\n.B TMPDIR\nWhere import keeps a copy of input that comes through a pipe.\n");
    cli_text_free(&term);
    return RAMET_OK;
}
