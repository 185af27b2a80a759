/* Parses the command line by the table of commands. Options may come anywhere after the command. */
#include "commands/call.h"

#include <stdlib.h>

const char *cli_value(const cli_call *call, cli_option_id id) {
    const cli_names *values = &call->options[id];
    return values->count ? values->items[values->count - 1] : NULL;
}

int cli_choice(const cli_call *call, cli_option_id id, int fallback) {
    const char *value = cli_value(call, id);
    return value ? cli_word_index(value, strlen(value), cli_options[id].value) : fallback;
}

uint64_t cli_natural(const cli_call *call, cli_option_id id) {
    const char *value = cli_value(call, id);
    return value ? strtoull(value, NULL, 10) : 0;
}

const char *cli_joined(cli_call *call, cli_option_id id) {
    const cli_names *values = &call->options[id];
    cli_text text = {0};
    for (size_t i = 0; i < values->count; i++)
        cli_addf(&text, "%s%s", i ? "," : "", values->items[i]);
    const char *joined = values->count ? cli_copy(&call->arena, text.data, text.len) : NULL;
    cli_text_free(&text);
    return joined;
}

ramet_status cli_size(const cli_call *call, cli_option_id id, uint64_t *out, ramet_error *err) {
    const char *text = cli_value(call, id);
    *out = 0;
    if (!text) return RAMET_OK;
    char *unit;
    double size = strtod(text, &unit);
    unit += *unit == ' ';
    int index = cli_word_index(unit, strlen(unit), "|b|b|k|kb|kib|m|mb|mib|g|gb|gib|t|tb|tib");
    for (int power = index / 3; power > 0; power--) size *= index % 3 == 1 ? 1000 : 1024;
    if (index < 0 || !cli_is_digit(*text) || size < 1 || size > 1e18) {
        return cli_fail(err, CLI_USAGE, "--%s takes a size such as 500MB or 2GiB, not \"%s\"",
                        cli_options[id].name, text);
    }
    *out = (uint64_t)size;
    return RAMET_OK;
}

const char *cli_operand(const cli_call *call, size_t index) {
    return index < call->operands.count ? call->operands.items[index] : NULL;
}

ramet_status cli_find_command(const char *name, const cli_command **out, ramet_error *err) {
    cli_names names = {0};
    const cli_command *command = cli_commands;
    for (; command->name && strcmp(command->name, name) != 0; command++) {
        cli_names_add(&names, command->name);
    }
    const char *near = command->name ? NULL : cli_nearest(name, &names);
    cli_names_free(&names);
    if (near)
        return cli_fail(err, CLI_USAGE, "unknown command \"%s\"; did you mean \"%s\"?", name, near);
    if (!command->name) {
        return cli_fail(err, CLI_USAGE, "unknown command \"%s\"; see \"ramet help\"", name);
    }
    *out = command;
    return RAMET_OK;
}

static ramet_status find_option(const cli_command *command, const char *spelled, cli_option_id *out,
                                ramet_error *err) {
    bool is_long = spelled[1] == '-';
    const char *name = spelled + 1 + is_long;
    cli_names names = {0};
    cli_option_id id = 0;
    for (; id < OPT_END; id++) {
        if (!cli_takes(command, id)) continue;
        if (is_long ? strcmp(cli_options[id].name, name) == 0 : cli_options[id].letter == *name)
            break;
        cli_names_add(&names, cli_options[id].name);
    }
    const char *near = id == OPT_END && is_long ? cli_nearest(name, &names) : NULL;
    cli_names_free(&names);
    *out = id;
    if (id < OPT_END) return RAMET_OK;
    if (near) {
        return cli_fail(err, CLI_USAGE, "%s has no option %s; did you mean --%s?", command->name,
                        spelled, near);
    }
    return cli_fail(err, CLI_USAGE, "%s has no option %s; see \"ramet help %s\"", command->name,
                    spelled, command->name);
}

/* Splits at commas, except between double quotes. */
static void add_columns(cli_call *call, cli_names *names, const char *list) {
    for (;; list++) {
        list += strspn(list, " ");
        const char *quote = *list == '"' ? strchr(list + 1, '"') : NULL;
        const char *start = list + (quote != NULL);
        list = strchrnul(quote ? quote : list, ',');
        cli_names_add(names,
                      cli_copy(&call->arena, start, (size_t)((quote ? quote : list) - start)));
        if (!*list) return;
    }
}

static ramet_status add_value(cli_call *call, cli_option_id id, const char *value,
                              ramet_error *err) {
    const cli_option *option = &cli_options[id];
    size_t len = strlen(value);
    if (cli_has_choices(option) && cli_word_index(value, len, option->value) < 0) {
        return cli_fail(err, CLI_USAGE, "--%s takes %s, not \"%s\"", option->name, option->value,
                        value);
    }
    bool counts = cli_word_index(option->value, strlen(option->value), "N|LINE") >= 0;
    if (counts && (len == 0 || len > 18 || strspn(value, "0123456789") < len)) {
        return cli_fail(err, CLI_USAGE, "--%s takes a whole number, not \"%s\"", option->name,
                        value);
    }
    /* Keeping only the last would make a delete take more rows than the user meant. */
    if (id == OPT_WHERE && cli_given(call, id)) {
        return cli_fail(err, CLI_USAGE, "--where is given twice; join the conditions with AND");
    }
    if (strcmp(option->value, "COLUMNS") == 0) {
        add_columns(call, &call->options[id], value);
    } else {
        cli_names_add(&call->options[id], value);
    }
    return RAMET_OK;
}

/* Parses the option at `**words`, and moves on to its value if that is a word of its own. */
static ramet_status parse_option(cli_call *call, char ***words, ramet_error *err) {
    const char *word = **words;
    size_t len = word[1] == '-' ? strcspn(word, "=") : 2;
    const char *value = word[len] ? word + len + (word[len] == '=') : NULL;
    cli_option_id id;
    ramet_status status = find_option(call->command, cli_copy(&call->arena, word, len), &id, err);
    if (status != RAMET_OK) return status;
    const cli_option *option = &cli_options[id];
    if (!option->value) {
        cli_names_add(&call->options[id], "");
        return value ? cli_fail(err, CLI_USAGE, "--%s takes no value", option->name) : RAMET_OK;
    }
    if (!value) value = *++*words;
    if (!value) return cli_fail(err, CLI_USAGE, "--%s needs %s", option->name, option->value);
    return add_value(call, id, value, err);
}

static ramet_status check_operands(const cli_call *call, ramet_error *err) {
    const cli_command *command = call->command;
    size_t least = 0, most = 0;
    for (const char *at = command->operands; *at; at++) {
        if (at > command->operands && at[-1] != ' ') continue;
        least += *at != '[';
        most++;
    }
    size_t count = call->operands.count;
    if (count >= least && (count <= most || strstr(command->operands, "..."))) return RAMET_OK;
    return cli_fail(err, CLI_USAGE, "too %s operands; usage: ramet %s %s",
                    count < least ? "few" : "many", command->name, command->operands);
}

ramet_status cli_parse_arguments(cli_call *call, int argc, char **argv, ramet_error *err) {
    bool asks_help = argc < 2 || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0;
    if (!asks_help && argv[1][0] == '-') {
        return cli_fail(err, CLI_USAGE, "the command comes before its options; see \"ramet help\"");
    }
    ramet_status status = cli_find_command(asks_help ? "help" : argv[1], &call->command, err);
    bool only_operands = false;
    for (char **words = argv + (argc < 2 ? argc : 2); status == RAMET_OK && *words; words++) {
        const char *word = *words;
        if (only_operands || word[0] != '-' || !word[1] || cli_is_digit(word[1])) {
            cli_names_add(&call->operands, word);
        } else if (strcmp(word, "--") == 0) {
            only_operands = true;
        } else {
            status = parse_option(call, &words, err);
            if (status != RAMET_OK) break;
        }
    }
    return status != RAMET_OK || cli_given(call, OPT_HELP) ? status : check_operands(call, err);
}
