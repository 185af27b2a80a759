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

/* The title that is looked for: "[kind name]" in the config file, and "[name]" if `bare`. */
typedef struct {
    const char *kind;
    const char *name;
    bool bare;
} section;

static bool is_section(char *line, section wanted) {
    line[strcspn(line, "]")] = '\0';
    char *title = trim(line + 1);
    size_t word = wanted.kind ? strlen(wanted.kind) : 0;
    if (word && strncmp(title, wanted.kind, word) == 0 && isspace((uint8_t)title[word]))
        return strcmp(trim(title + word), wanted.name) == 0;
    return wanted.bare && strcmp(title, wanted.name) == 0;
}

static bool add_entry(rt_s3_profile *profile, rt_arena *arena, const char *key, const char *value) {
    struct rt_s3_profile_entry *entry = rt_arena_alloc(arena, 1, sizeof *entry);
    if (!entry) return false;
    *entry = (struct rt_s3_profile_entry){profile->entries, rt_arena_copy(arena, rt_str(key)),
                                          rt_arena_copy(arena, rt_str(value))};
    profile->entries = entry;
    return entry->key && entry->value;
}

static bool parse(FILE *file, section title, rt_arena *arena, rt_s3_profile *profile) {
    char line[LINE_BYTES];
    bool wanted = false;
    bool stored = true;
    /* A key without a value opens a block of deeper lines, which are some service's settings. */
    size_t block_indent = SIZE_MAX;
    bool in_s3 = false;
    while (stored && fgets(line, sizeof line, file)) {
        char *text = trim(line);
        size_t indent = (size_t)(text - line);
        char *equals = strchr(text, '=');
        if (*text == '[') {
            wanted = is_section(text, title);
            profile->found |= wanted;
            block_indent = SIZE_MAX;
        } else if (wanted && equals && *text != '#' && *text != ';') {
            *equals = '\0';
            const char *value = trim(equals + 1);
            bool nested = indent > block_indent;
            char key[128];
            (void)snprintf(key, sizeof key, "%s%s", nested ? "s3." : "", trim(text));
            if (!nested) {
                block_indent = *value ? SIZE_MAX : indent;
                in_s3 = strcmp(key, "s3") == 0;
            }
            if (*value && (!nested || in_s3)) stored = add_entry(profile, arena, key, value);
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

static bool load(FILE *file, section title, rt_arena *arena, rt_s3_profile *profile) {
    if (!file) return true;
    bool stored = parse(file, title, arena, profile);
    (void)fclose(file);
    return stored;
}

static FILE *open_config(void) { return open_file("AWS_CONFIG_FILE", "~/.aws/config"); }

ramet_status rt_s3_profile_load(const char *name, rt_arena *arena, rt_s3_profile *profile,
                                ramet_error *err) {
    bool stored = load(open_config(), (section){"profile", name, strcmp(name, "default") == 0},
                       arena, profile) &&
                  load(open_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
                       (section){NULL, name, true}, arena, profile);
    const char *services = stored ? rt_s3_profile_get(profile, "services") : NULL;
    if (services)
        stored = load(open_config(), (section){"services", services, false}, arena, profile);
    return stored ? RAMET_OK : rt_no_memory(err);
}

const char *rt_s3_profile_get(const rt_s3_profile *profile, const char *key) {
    for (const struct rt_s3_profile_entry *entry = profile->entries; entry; entry = entry->next) {
        if (strcasecmp(entry->key, key) == 0) return entry->value;
    }
    return NULL;
}
