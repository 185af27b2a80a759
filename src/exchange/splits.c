#include "exchange/splits.h"

#include <fnmatch.h>

static const char SEPARATORS[] = "-._ 0123456789/";

static bool is_split(const char *text, size_t len) {
    return rt_word_index(text, len, RT_SPLIT_WORDS) >= 0;
}

rt_chars rt_split_of_folder(const char *path) {
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        if (is_split(path, (size_t)(slash - path))) return (rt_chars){path, slash};
    }
    return (rt_chars){path, path};
}

rt_chars rt_split_of_shard(const char *path, bool *known) {
    rt_chars folder = rt_split_of_folder(path);
    *known = true;
    if (folder.at < folder.end) return folder;
    const char *name = rt_base_name(path), *dash = strchrnul(name, '-');
    bool numbered = fnmatch("-[0-9][0-9][0-9][0-9][0-9][-.]*", dash, 0) == 0;
    rt_chars stem = {name, numbered ? dash : name};
    for (const char *word = name; *word; word += strspn(word, SEPARATORS)) {
        size_t len = strcspn(word, SEPARATORS);
        if (is_split(word, len)) return word < stem.end ? stem : (rt_chars){word, word + len};
        word += len;
    }
    *known = false;
    return stem;
}
