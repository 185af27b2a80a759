#include "commands/table.h"

#include "commands/call.h"
#include "import/reader.h"
#include "show/rows.h"

const cli_option cli_options[OPT_END] = {
    [OPT_KEY] = {"key", 0, "COLUMNS", "The key of a new table"},
    [OPT_BLOB] = {"blob", 0, "COLUMNS",
                  "Ingest the files that these columns name, or keep their bytes as blobs"},
    [OPT_UPSERT] = {"upsert", 0, NULL, "Update rows whose key exists, instead of failing"},
    [OPT_SCHEMA] = {"schema", 0, "TYPES", "Set column types, as in zip:string,price:float32"},
    [OPT_INPUT_FORMAT] = {"format", 'f', CLI_INPUT_FORMATS, "What the input is"},
    [OPT_SEGMENTS] = {"segments", 0, "parquet|arrow", "The file format of a new table"},
    [OPT_DELIMITER] = {"delimiter", 0, "CHAR", "What separates cells: a character, or tab"},
    [OPT_HEADER] = {"header", 0, "LINE", "The line with the column names, or 0 for none"},
    [OPT_DECIMAL] = {"decimal", 0, "point|comma", "The decimal mark"},
    [OPT_DATES] = {"dates", 0, "dmy|mdy|ymd", "The order of day, month and year"},
    [OPT_ENCODING] = {"encoding", 0, "NAME", "The encoding of text, such as shift_jis"},
    [OPT_FOLLOW_LINKS] = {"follow-links", 0, NULL, "Import the files that symbolic links point to"},
    [OPT_TEXT] = {"text", 0, "WORDS", "Words to find"},
    [OPT_VECTOR] = {"vector", 0, "NUMBERS", "A vector to be near, or @FILE to read one"},
    [OPT_TEXT_COLUMN] = {"text-column", 0, "COLUMN", "Where to look for the words"},
    [OPT_VECTOR_COLUMN] = {"vector-column", 0, "COLUMN", "Where to look for the vector"},
    [OPT_METRIC] = {"metric", 0, "l2|cosine|dot", "The distance between vectors"},
    [OPT_COLUMNS] = {"columns", 'c', "COLUMNS", "Only these columns"},
    [OPT_WHERE] = {"where", 'w', "EXPR", "Only rows that match this SQL condition"},
    [OPT_LIMIT] = {"limit", 'n', "N", "Show at most this many"},
    [OPT_OFFSET] = {"offset", 0, "N", "Skip this many rows first"},
    [OPT_COUNT] = {"count", 0, NULL, "Print only the number of matching rows"},
    [OPT_FORMAT] = {"format", 'f', CLI_ROW_FORMATS, "How to print rows"},
    [OPT_EXPORT_FORMAT] = {"format", 'f', CLI_EXPORT_FORMATS, "What to write"},
    [OPT_NAME_COLUMN] = {"name-column", 0, "COLUMN", "What names the files, instead of the key"},
    [OPT_GUARD_FORMULAS] = {"guard-formulas", 0, NULL,
                            "Put an apostrophe before CSV cells that a spreadsheet would run"},
    [OPT_ALL] = {"all", 'a', NULL, "Show every branch"},
    [OPT_KIND] = {"kind", 0, "btree|text", "An index for filters, or for text search"},
    [OPT_DELETE] = {"delete", 'd', NULL, "Remove it instead"},
    [OPT_ON_CONFLICT] = {"on-conflict", 0, "error|ours|theirs", "Which side wins a conflict"},
    [OPT_OLDER_THAN] = {"older-than", 0, "AGE", "Keep versions this long (default 7d)"},
    [OPT_GRACE] = {"grace", 0, "AGE", "Keep uncommitted files this long (default 1d)"},
    [OPT_DRY_RUN] = {"dry-run", 0, NULL, "Report, and delete nothing"},
    [OPT_FULL] = {"full", 0, NULL, "Rewrite every pack that has any dead byte"},
    [OPT_DEEP] = {"deep", 0, NULL, "Copy everything, so that the clone stands alone"},
    [OPT_MESSAGE] = {"message", 'm', "TEXT", "The message of the commit"},
    [OPT_AUTHOR] = {"author", 0, "NAME", "The author of the commit"},
    [OPT_AT] = {"at", 0, "REF", "A version, tag, branch, branch@version or ISO time"},
    [OPT_JSON] = {"json", 0, NULL, "Print JSON"},
    [OPT_BRANCH] = {"branch", 'b', "NAME", "Work on this branch (default main)"},
    [OPT_ALLOW_EXTERNAL] = {"allow-external", 0, "PREFIX",
                            "Follow references into this folder or URI prefix"},
    [OPT_STORAGE_OPTION] = {"storage-option", 0, "NAME=VALUE", "A setting for S3"},
    [OPT_LOCK_TIMEOUT] = {"lock-timeout", 0, "AGE",
                          "Wait this long for other writers (default 5m)"},
    [OPT_QUIET] = {"quiet", 'q', NULL, "No notes, progress or confirmations"},
    [OPT_HELP] = {"help", 'h', NULL, "Show this help"},
};

#define WITH(name) (UINT64_C(1) << OPT_##name)
#define ON_STORE                                                                                   \
    (WITH(BRANCH) | WITH(ALLOW_EXTERNAL) | WITH(STORAGE_OPTION) | WITH(LOCK_TIMEOUT) |             \
     WITH(QUIET) | WITH(HELP))
#define REPORTS (ON_STORE | WITH(JSON))
#define COMMITS (REPORTS | WITH(MESSAGE) | WITH(AUTHOR))
#define PRINTS_ROWS (REPORTS | WITH(AT) | WITH(COLUMNS) | WITH(FORMAT) | WITH(GUARD_FORMULAS))

const cli_command cli_commands[] = {
    {"import", "STORE TABLE PATH...", "Load folders or files into a table",
     "PATH is a folder, a Parquet, Arrow, CSV, TSV, JSON or JSON Lines file, a WebDataset shard, "
     "or - for standard input. Text and shards may be gzipped. The store and the table are made if "
     "they do not exist. Everything lands in one commit, or nothing does.",
     "ramet import pets.ramet photos ~/Pictures/pets\n"
     "ramet import pets.ramet owners owners.csv --key id --schema zip:string\n"
     "ramet import pets.ramet calls calls.jsonl.gz --key id --blob audio --upsert",
     COMMITS | WITH(KEY) | WITH(BLOB) | WITH(UPSERT) | WITH(SCHEMA) | WITH(INPUT_FORMAT) |
         WITH(SEGMENTS) | WITH(DELIMITER) | WITH(HEADER) | WITH(DECIMAL) | WITH(DATES) |
         WITH(ENCODING) | WITH(FOLLOW_LINKS),
     cli_import},
    {"export", "STORE TABLE DEST", "Write a table to a file, or its blobs to a folder",
     "DEST ends in .parquet, .arrow, .jsonl, .csv or .tsv. Any other name is a folder, which gets "
     "a file for each payload. A file appears whole or not at all.",
     "ramet export pets.ramet owners owners.parquet\n"
     "ramet export pets.ramet photos restored --where \"mime = 'image/png'\"",
     REPORTS | WITH(AT) | WITH(COLUMNS) | WITH(WHERE) | WITH(EXPORT_FORMAT) | WITH(NAME_COLUMN) |
         WITH(GUARD_FORMULAS),
     cli_export},
    {"scan", "STORE TABLE", "Print rows", "Blob columns are left out unless --columns names them.",
     "ramet scan pets.ramet photos --columns path,size --where 'size > 100000' --limit 5\n"
     "ramet scan pets.ramet owners --at 3 --format csv",
     PRINTS_ROWS | WITH(WHERE) | WITH(LIMIT) | WITH(OFFSET) | WITH(COUNT), cli_scan},
    {"get", "STORE TABLE KEY...", "Print one row",
     "A key of several columns takes one operand for each.",
     "ramet get pets.ramet photos cats/tom.jpg --json", PRINTS_ROWS, cli_get},
    {"cat", "STORE TABLE KEY... COLUMN", "Write one payload to standard output",
     "The payload is streamed, so it may be larger than memory.",
     "ramet cat pets.ramet photos cats/tom.jpg data > tom.jpg", ON_STORE | WITH(AT), cli_cat},
    {"delete", "STORE TABLE [KEY...]", "Delete rows",
     "Give either keys or --where. Older versions keep the rows until cleanup.",
     "ramet delete pets.ramet photos cats/tom.jpg\n"
     "ramet delete pets.ramet photos --where 'size = 0' -m 'Drop empty files'",
     COMMITS | WITH(WHERE), cli_delete},
    {"search", "STORE TABLE", "Find rows by words, by a vector, or by both",
     "Prints the ten best rows, or --limit of them, best first.",
     "ramet search pets.ramet owners --text 'black cat' --text-column notes\n"
     "ramet search pets.ramet faces --vector 0.1,0.7,0.2 --metric cosine -n 3",
     PRINTS_ROWS | WITH(TEXT) | WITH(VECTOR) | WITH(TEXT_COLUMN) | WITH(VECTOR_COLUMN) |
         WITH(METRIC) | WITH(WHERE) | WITH(LIMIT),
     cli_search},
    {"index", "STORE TABLE [COLUMN]", "List, make or remove indexes",
     "Without COLUMN, lists the indexes of the table.",
     "ramet index pets.ramet photos mime\n"
     "ramet index pets.ramet owners notes --kind text",
     COMMITS | WITH(KIND) | WITH(DELETE), cli_index},
    {"info", "STORE [TABLE]", "Describe a store or a table",
     "With --json, a table's report also lists its files.",
     "ramet info pets.ramet\nramet info pets.ramet photos", REPORTS | WITH(AT), cli_info},
    {"du", "STORE", "Show what takes the space",
     "Counts live, historical, shared and reclaimable bytes, by table and branch.",
     "ramet du pets.ramet", REPORTS, cli_du},
    {"log", "STORE", "Show the history",
     "Draws the commits that led to the branch, newest first, with forks and merges.",
     "ramet log pets.ramet -n 10\nramet log pets.ramet --all",
     REPORTS | WITH(AT) | WITH(LIMIT) | WITH(ALL), cli_log},
    {"branch", "STORE [NAME]", "List, make or remove branches",
     "A new branch starts at the head of --branch, or at --at, and copies nothing.",
     "ramet branch pets.ramet trial\nramet branch pets.ramet trial --delete",
     REPORTS | WITH(AT) | WITH(DELETE), cli_branch},
    {"tag", "STORE [NAME]", "List, make or remove tags",
     "A tag names a version, and keeps it from cleanup.",
     "ramet tag pets.ramet v1 --at 3\nramet tag pets.ramet", REPORTS | WITH(AT) | WITH(DELETE),
     cli_tag},
    {"diff", "STORE TABLE REF", "Print the rows that changed since a version",
     "The column _change is insert, update or delete.",
     "ramet diff pets.ramet photos v1\nramet diff pets.ramet photos main --branch trial",
     PRINTS_ROWS, cli_diff},
    {"merge", "STORE REF", "Merge another branch into this one",
     "Merges by key and column, in one commit. If there are conflicts, lists them and changes "
     "nothing.",
     "ramet merge pets.ramet trial\nramet merge pets.ramet trial --on-conflict theirs",
     COMMITS | WITH(ON_CONFLICT), cli_merge},
    {"restore", "STORE REF", "Bring back an earlier version",
     "Makes a new commit, so the history stays.", "ramet restore pets.ramet v1", COMMITS,
     cli_restore},
    {"flush", "STORE", "Move rows from the log to segments",
     "Afterwards other engines find every row in the table's files.", "ramet flush pets.ramet",
     REPORTS, cli_flush},
    {"compact", "STORE", "Merge small segments and drop deleted rows",
     "Payloads are neither read nor written.", "ramet compact pets.ramet", REPORTS, cli_compact},
    {"repack", "STORE", "Rewrite packs of payloads that are mostly dead",
     "A later cleanup frees the old packs.", "ramet repack pets.ramet", REPORTS | WITH(FULL),
     cli_repack},
    {"cleanup", "STORE", "Delete old versions and the files that only they use",
     "Branch heads, tags and pins are always kept. An AGE is a number with s, m, h, d or w, or 0.",
     "ramet cleanup pets.ramet --older-than 30d --dry-run",
     REPORTS | WITH(OLDER_THAN) | WITH(GRACE) | WITH(DRY_RUN), cli_cleanup},
    {"clone", "STORE DEST", "Make a new store from this one",
     "Without --deep, the clone refers to the files of its source, and pins them there.",
     "ramet clone pets.ramet backup.ramet --deep", REPORTS | WITH(AT) | WITH(DEEP), cli_clone},
    {"pin", "STORE [NAME]", "List or remove the pins that clones hold",
     "Remove a pin only once its clone is gone.", "ramet pin pets.ramet", REPORTS | WITH(DELETE),
     cli_pin},
    {"verify", "STORE", "Check every checksum, digest and reference",
     "Names what is damaged, and then exits with 6.", "ramet verify pets.ramet", REPORTS | WITH(AT),
     cli_verify},
    {"help", "[COMMAND]", "Explain a command", "Without COMMAND, lists them all.",
     "ramet help import", WITH(HELP), cli_help},
    {"manual", "", "Print the manual page", "The output is roff source.", "ramet manual | man -l -",
     WITH(HELP), cli_manual},
    {"completion", "SHELL", "Print a completion script", "SHELL is bash, zsh or fish.",
     "source <(ramet completion bash)", WITH(HELP), cli_completion},
    {0},
};

const cli_exit_code cli_exit_codes[] = {
    {0, {RAMET_OK, RAMET_OK}, "Success"},
    {1, {RAMET_IO, RAMET_NO_MEMORY}, "The disk, the object store or memory failed"},
    {2, {CLI_USAGE, CLI_USAGE}, "The command line is wrong"},
    {3, {RAMET_NOT_FOUND, RAMET_EXPIRED}, "No such store, table, column, key, file or version"},
    {4, {RAMET_INVALID, RAMET_UNSUPPORTED}, "The input is bad, ambiguous or not supported"},
    {5, {RAMET_EXISTS, RAMET_CONFLICT}, "A name or key is taken, or there is a conflict"},
    {6, {RAMET_CORRUPT, RAMET_CORRUPT}, "A file is damaged"},
    {7, {RAMET_IN_DOUBT, RAMET_IN_DOUBT}, "The commit may have landed; look for it in the log"},
    {0},
};
