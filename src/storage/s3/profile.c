#include "storage/s3/profile.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { LINE_BYTES = 16 << 10 };

/* The newest comes first, and wins. */
struct rt_s3_profile_entry {
    struct rt_s3_profile_entry *next;
    const char *key;
    const char *value;
};

const char *rt_s3_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *trim(char *text) {
    while (isspace((uint8_t)*text)) text++;
    for (size_t len = strlen(text); len && isspace((uint8_t)text[len - 1]);) text[--len] = '\0';
    return text;
}

/* In the config file, a section is "[profile name]", or "[default]". */
static bool is_section(char *line, const char *name, bool in_config) {
    line[strcspn(line, "]")] = '\0';
    char *title = trim(line + 1);
    size_t word = strlen("profile");
    if (in_config && strncmp(title, "profile", word) == 0 && isspace((uint8_t)title[word]))
        return strcmp(trim(title + word), name) == 0;
    return strcmp(title, name) == 0 && (!in_config || strcmp(name, "default") == 0);
}

static bool add_entry(rt_s3_profile *profile, rt_arena *arena, const char *key, const char *value) {
    struct rt_s3_profile_entry *entry = rt_arena_alloc(arena, 1, sizeof *entry);
    if (!entry) return false;
    *entry = (struct rt_s3_profile_entry){profile->entries, rt_arena_copy(arena, rt_str(key)),
                                          rt_arena_copy(arena, rt_str(value))};
    profile->entries = entry;
    return entry->key && entry->value;
}

static bool parse(FILE *file, const char *name, bool in_config, rt_arena *arena,
                  rt_s3_profile *profile) {
    char line[LINE_BYTES];
    bool wanted = false;
    bool stored = true;
    /* A key without a value opens a block of deeper lines, which are some service's settings. */
    size_t block_indent = SIZE_MAX;
    while (stored && fgets(line, sizeof line, file)) {
        char *text = trim(line);
        size_t indent = (size_t)(text - line);
        char *equals = strchr(text, '=');
        if (*text == '[') {
            wanted = is_section(text, name, in_config);
            profile->found |= wanted;
            block_indent = SIZE_MAX;
        } else if (wanted && equals && *text != '#' && *text != ';' && indent <= block_indent) {
            *equals = '\0';
            const char *value = trim(equals + 1);
            block_indent = *value ? SIZE_MAX : indent;
            if (*value) stored = add_entry(profile, arena, trim(text), value);
        }
    }
    explicit_bzero(line, sizeof line);
    return stored;
}

static FILE *open_file(const char *variable, const char *usual) {
    const char *named = rt_s3_variable(variable);
    if (!named) named = usual;
    if (strncmp(named, "~/", 2) != 0) return fopen(named, "re");
    const char *home = rt_s3_variable("HOME");
    char path[PATH_MAX];
    return home && (size_t)snprintf(path, sizeof path, "%s%s", home, named + 1) < sizeof path
               ? fopen(path, "re")
               : NULL;
}

ramet_status rt_s3_profile_load(const char *name, rt_arena *arena, rt_s3_profile *profile,
                                ramet_error *err) {
    static const char *const files[][2] = {{"AWS_CONFIG_FILE", "~/.aws/config"},
                                           {"AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"}};
    for (size_t i = 0; i < RT_COUNT(files); i++) {
        FILE *file = open_file(files[i][0], files[i][1]);
        if (!file) continue;
        bool stored = parse(file, name, i == 0, arena, profile);
        (void)fclose(file);
        if (!stored) return rt_no_memory(err);
    }
    return RAMET_OK;
}

const char *rt_s3_profile_get(const rt_s3_profile *profile, const char *key) {
    for (const struct rt_s3_profile_entry *entry = profile->entries; entry; entry = entry->next) {
        if (strcasecmp(entry->key, key) == 0) return entry->value;
    }
    return NULL;
}
