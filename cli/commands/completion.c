/* Completion scripts, written from the table of commands. Its texts hold no double quote, dollar
 * sign or bracket, so they need no escaping here. */
#include "commands/call.h"

static void add_choices(cli_text *out, const cli_option *option) {
    for (const char *at = option->value; *at; at++) cli_addc(out, *at == '|' ? ' ' : *at);
}

static void bash_case(cli_text *out, const cli_command *command) {
    for (cli_option_id id = 0; id < OPT_END; id++) {
        const cli_option *option = &cli_options[id];
        if (!cli_takes(command, id) || !cli_has_choices(option)) continue;
        cli_addf(out, "        %s:--%s:*) words=\"", command->name, option->name);
        add_choices(out, option);
        cli_adds(out, "\" ;;\n");
    }
    cli_addf(out, "        %s:*:-*) words=\"", command->name);
    for (cli_option_id id = 0; id < OPT_END; id++) {
        if (cli_takes(command, id)) cli_addf(out, " --%s", cli_options[id].name);
    }
    cli_adds(out, "\" ;;\n");
}

static void bash_script(cli_text *out) {
    cli_adds(out, "_ramet() {\n    local word=${COMP_WORDS[COMP_CWORD]} words=\n"
                  "    case ${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD-1]}:$word in\n");
    for (const cli_command *command = cli_commands; command->name; command++)
        bash_case(out, command);
    cli_adds(out, "    esac\n    if [[ $COMP_CWORD == 1 || ${COMP_WORDS[1]} == help ]]; then\n"
                  "        words=\"");
    for (const cli_command *command = cli_commands; command->name; command++) {
        cli_addf(out, " %s", command->name);
    }
    cli_adds(out, "\"\n    fi\n    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\n"
                  "complete -o default -F _ramet ramet\n");
}

static void zsh_case(cli_text *out, const cli_command *command) {
    cli_addf(out, "    %s) _arguments \\\n", command->name);
    for (cli_option_id id = 0; id < OPT_END; id++) {
        const cli_option *option = &cli_options[id];
        if (!cli_takes(command, id)) continue;
        cli_addf(out, "        \"*--%s[%s]%s", option->name, option->help,
                 option->value ? ":value:" : "");
        if (cli_has_choices(option)) {
            cli_addc(out, '(');
            add_choices(out, option);
            cli_addc(out, ')');
        }
        cli_adds(out, "\" \\\n");
    }
    cli_adds(out, "        \"*:file:_files\" ;;\n");
}

static void zsh_script(cli_text *out) {
    cli_adds(out, "#compdef ramet\nif (( CURRENT == 2 )); then\n    local -a subcommands=(\n");
    for (const cli_command *command = cli_commands; command->name; command++) {
        cli_addf(out, "        \"%s:%s\"\n", command->name, command->summary);
    }
    cli_adds(out, "    )\n    _describe command subcommands\n    return\nfi\n"
                  "shift words\n(( CURRENT-- ))\ncase $words[1] in\n");
    for (const cli_command *command = cli_commands; command->name; command++)
        zsh_case(out, command);
    cli_adds(out, "esac\n");
}

static void fish_script(cli_text *out) {
    for (const cli_command *command = cli_commands; command->name; command++) {
        cli_addf(out, "complete -c ramet -n __fish_use_subcommand -f -a %s -d \"%s\"\n",
                 command->name, command->summary);
        for (cli_option_id id = 0; id < OPT_END; id++) {
            const cli_option *option = &cli_options[id];
            if (!cli_takes(command, id)) continue;
            cli_addf(out, "complete -c ramet -n \"__fish_seen_subcommand_from %s\" -l %s",
                     command->name, option->name);
            if (option->letter) cli_addf(out, " -s %c", option->letter);
            if (option->value) cli_adds(out, " -r");
            if (cli_has_choices(option)) {
                cli_adds(out, " -f -a \"");
                add_choices(out, option);
                cli_addc(out, '"');
            }
            cli_addf(out, " -d \"%s\"\n", option->help);
        }
    }
}

ramet_status cli_completion(cli_call *call, ramet_error *err) {
    static void (*const scripts[])(cli_text *) = {bash_script, zsh_script, fish_script};
    const char *shell = cli_operand(call, 0);
    int index = cli_word_index(shell, strlen(shell), "bash|zsh|fish");
    if (index < 0) return cli_fail(err, CLI_USAGE, "SHELL is bash, zsh or fish, not \"%s\"", shell);
    scripts[index](&call->out.text);
    return RAMET_OK;
}
