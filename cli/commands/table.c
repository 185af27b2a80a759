#include "commands/table.h"

#include "commands/call.h"
#include "show/rows.h"

const cli_option cli_options[OPT_END] = {
    [OPT_KEY] = {"key", 0, "COLUMNS", "The key of a new table"},
    [OPT_BLOB] = {"blob", 0, "COLUMNS",
                  "Ingest the files that these columns name, or keep their bytes as blobs"},
    [OPT_UPSERT] = {"upsert", 0, NULL, "Update rows whose key exists, instead of failing"},
    [OPT_SKIP_EXISTING] = {"skip-existing", 0, NULL,
                           "Skip rows whose key exists, instead of failing"},
    [OPT_SYNC] = {"sync", 0, NULL,
                  "Make the rows, or those under --where, equal the input: add, change and delete"},
    [OPT_EVOLVE] = {"evolve", 0, NULL,
                    "Add columns and fields, and widen types, as the input needs"},
    [OPT_SCHEMA] = {"schema", 0, "TYPES", "Set column types, as in zip:string,price:float32"},
    [OPT_INPUT_FORMAT] = {"format", 'f', RAMET_IMPORT_FORMATS, "What the input is"},
    [OPT_SEGMENTS] = {"segments", 0, "parquet|arrow", "The file format of a new table"},
    [OPT_DELIMITER] = {"delimiter", 0, "CHAR", "What separates cells: a character, or tab"},
    [OPT_QUOTE] = {"quote", 0, "CHAR", "What encloses cells: a character, or none"},
    [OPT_ESCAPE] = {"escape", 0, "CHAR", "What marks a quote within quotes, such as a backslash"},
    [OPT_HEADER] = {"header", 0, "LINE", "The line with the column names, or 0 for none"},
    [OPT_DECIMAL] = {"decimal", 0, "point|comma", "The decimal mark"},
    [OPT_DATES] = {"dates", 0, "dmy|mdy|ymd", "The order of day, month and year"},
    [OPT_ENCODING] = {"encoding", 0, "NAME", "The encoding of text, such as shift_jis"},
    [OPT_FOLLOW_LINKS] = {"follow-links", 0, NULL, "Import the files that symbolic links point to"},
    [OPT_LABEL_FOLDERS] = {"label-folders", 0, NULL,
                           "Add a column label, with the name of each file's folder"},
    [OPT_ADD] = {"add", 0, "TYPES", "Add columns, as in score:float32"},
    [OPT_DEFAULT] = {"default", 0, "VALUE", "What the added columns hold where a row has no value"},
    [OPT_AS_BLOB] = {"blob", 0, NULL, "Make the added columns blobs"},
    [OPT_DROP] = {"drop", 0, "COLUMNS", "Drop these columns"},
    [OPT_RENAME] = {"rename", 0, "OLD=NEW", "Rename a column"},
    [OPT_WIDEN] = {"widen", 0, "TYPES", "Give columns wider types, as in count:int64"},
    [OPT_NAME] = {"name", 0, "NAME", "Rename the table"},
    [OPT_TEXT] = {"text", 0, "WORDS", "Words to find"},
    [OPT_QUERY] = {"query", 0, "QUERY", "Words, \"a phrase\", +must, -not, prefix* and typo~"},
    [OPT_VECTOR] = {"vector", 0, "NUMBERS", "A vector to be near, or @FILE to read one"},
    [OPT_TEXT_COLUMN] = {"text-column", 0, "COLUMN", "Where to look for the words"},
    [OPT_TEXT_COLUMNS] = {"text-columns", 0, "COLUMNS", "Several, with weights as in title=2,body"},
    [OPT_WEIGHTS] = {"weights", 0, "WEIGHTS", "Of the two rankings, as in vector=1,text=2"},
    [OPT_VECTOR_COLUMN] = {"vector-column", 0, "COLUMN", "Where to look for the vector"},
    [OPT_METRIC] = {"metric", 0, "l2|cosine|dot", "The distance between vectors"},
    [OPT_RECALL] = {"recall", 0, "SHARE",
                    "Of the nearest rows, for an index to find (default 0.95)"},
    [OPT_EXACT] = {"exact", 0, NULL, "Use no vector index"},
    [OPT_SET] = {"set", 0, "COLUMN=EXPR", "Set a column to a SQL expression; once for each column"},
    [OPT_COLUMNS] = {"columns", 'c', "COLUMNS", "Only these columns"},
    [OPT_WHERE] = {"where", 'w', "EXPR", "Only rows that match this SQL condition"},
    [OPT_LIMIT] = {"limit", 'n', "N", "Show at most this many"},
    [OPT_OFFSET] = {"offset", 0, "N", "Skip this many rows first"},
    [OPT_COUNT] = {"count", 0, NULL, "Print only the number of matching rows"},
    [OPT_INDEX] = {"index", 0, "ITEM",
                   "Which item of a list, from 0, or from -1 at its end; once for each list"},
    [OPT_FORMAT] = {"format", 'f', CLI_ROW_FORMATS, "How to print rows"},
    [OPT_EXPORT_FORMAT] = {"format", 'f', RAMET_EXPORT_FORMATS, "What to write"},
    [OPT_SHARD_BYTES] = {"shard-bytes", 0, "SIZE",
                         "Write a folder of shards of this size, such as 500MB"},
    [OPT_NAME_COLUMN] = {"name-column", 0, "COLUMN", "What names the files, instead of the key"},
    [OPT_GUARD_FORMULAS] = {"guard-formulas", 0, NULL,
                            "Put an apostrophe before CSV cells that a spreadsheet would run"},
    [OPT_ALL] = {"all", 'a', NULL, "Show every branch"},
    [OPT_LANGUAGE] = {"language", 0, "NAME", "For a text index to stem, such as english; or none"},
    [OPT_KIND] = {"kind", 0, "btree|text|vector",
                  "An index for filters, text search or vector search"},
    [OPT_DELETE] = {"delete", 'd', NULL, "Remove it instead"},
    [OPT_FROM_BASE] = {"from-base", 0, NULL, "Start from the merge base with REF"},
    [OPT_OLD] = {"old", 0, NULL, "Add the old values, and the names of the changed columns"},
    [OPT_STAT] = {"stat", 0, NULL, "Only count the changes"},
    [OPT_ON_CONFLICT] = {"on-conflict", 0, "error|ours|theirs", "Which side wins a conflict"},
    [OPT_OLDER_THAN] = {"older-than", 0, "AGE",
                        "Keep versions this long (default: as --keep set, or 7d)"},
    [OPT_KEEP] = {"keep", 0, "AGE",
                  "Keep versions this long, and from now on clean up unasked; or off"},
    [OPT_GRACE] = {"grace", 0, "AGE", "Keep uncommitted files this long (default 1d)"},
    [OPT_DRY_RUN] = {"dry-run", 0, NULL, "Report, and change nothing"},
    [OPT_FULL] = {"full", 0, NULL, "Rewrite every pack that has any dead byte"},
    [OPT_DEEP] = {"deep", 0, NULL, "Copy everything, so that the clone stands alone"},
    [OPT_MESSAGE] = {"message", 'm', "TEXT", "The message of the commit or tag"},
    [OPT_AUTHOR] = {"author", 0, "NAME", "The author of the commit"},
    [OPT_AT] = {"at", 0, "REF", "A version, tag, branch, branch@version, commit id or ISO time"},
    [OPT_JSON] = {"json", 0, NULL, "Print JSON"},
    [OPT_BRANCH] = {"branch", 'b', "NAME", "Work on this branch (default main)"},
    [OPT_ALLOW_EXTERNAL] = {"allow-external", 0, "PREFIX",
                            "Follow references into this folder or URI prefix"},
    [OPT_STORAGE_OPTION] = {"storage-option", 0, "NAME=VALUE", "A setting for S3"},
    [OPT_LOCK_TIMEOUT] = {"lock-timeout", 0, "AGE",
                          "Wait this long for other writers (default 5m)"},
    [OPT_DISK_CACHE] = {"disk-cache", 0, "FOLDER", "Keep what is read from S3 in this folder"},
    [OPT_DISK_CACHE_BYTES] = {"disk-cache-bytes", 0, "SIZE",
                              "The budget of that folder (default 10GiB)"},
    [OPT_QUIET] = {"quiet", 'q', NULL, "No notes, progress or confirmations"},
    [OPT_HELP] = {"help", 'h', NULL, "Show this help"},
};

#define WITH(name) ((cli_option_set)1 << OPT_##name)
#define ON_STORE                                                                                   \
    (WITH(BRANCH) | WITH(ALLOW_EXTERNAL) | WITH(STORAGE_OPTION) | WITH(DISK_CACHE) |               \
     WITH(DISK_CACHE_BYTES) | WITH(LOCK_TIMEOUT) | WITH(QUIET) | WITH(HELP))
#define REPORTS (ON_STORE | WITH(JSON))
#define COMMITS (REPORTS | WITH(MESSAGE) | WITH(AUTHOR))
#define PRINTS_ROWS (REPORTS | WITH(AT) | WITH(COLUMNS) | WITH(FORMAT) | WITH(GUARD_FORMULAS))

const cli_command cli_commands[] = {
    {"import", "STORE TABLE PATH...", "Load folders or files into a table",
     "PATH is a folder, a Parquet, Arrow, CSV, TSV, JSON or JSON Lines file, a WebDataset shard, a "
     "zip archive, a glob in quotes, any of those on S3, "
     "or - for standard input. Text and shards may be compressed. With --format, a folder stands "
     "for its shards. The store and the table are made if "
     "they do not exist. Everything lands in one commit, or nothing does.",
     "ramet import pets.ramet photos ~/Pictures/pets\n"
     "ramet import pets.ramet owners owners.csv --key id --schema zip:string\n"
     "ramet import pets.ramet faces datasets/faces --format parquet\n"
     "ramet import pets.ramet calls calls.jsonl.gz --key id --blob audio --upsert",
     COMMITS | WITH(KEY) | WITH(BLOB) | WITH(UPSERT) | WITH(SKIP_EXISTING) | WITH(SYNC) |
         WITH(WHERE) | WITH(SCHEMA) | WITH(INPUT_FORMAT) | WITH(SEGMENTS) | WITH(DELIMITER) |
         WITH(HEADER) | WITH(DECIMAL) | WITH(DATES) | WITH(ENCODING) | WITH(FOLLOW_LINKS) |
         WITH(EVOLVE) | WITH(QUOTE) | WITH(ESCAPE) | WITH(LABEL_FOLDERS),
     .run = cli_import},
    {"export", "STORE TABLE DEST", "Write a table to a file, to shards, or to a folder",
     "DEST ends in .parquet, .arrow, .jsonl, .csv, .tsv or .tar, and may be on S3. Any other name "
     "is a folder, which gets "
     "a file for each payload. A file appears whole or not at all.",
     "ramet export pets.ramet owners owners.parquet\n"
     "ramet export pets.ramet faces shards --format tar --shard-bytes 1GB\n"
     "ramet export pets.ramet photos restored --where \"mime = 'image/png'\"",
     REPORTS | WITH(AT) | WITH(COLUMNS) | WITH(WHERE) | WITH(EXPORT_FORMAT) | WITH(NAME_COLUMN) |
         WITH(GUARD_FORMULAS) | WITH(SHARD_BYTES),
     .run = cli_export},
    {"scan", "STORE TABLE", "Print rows", "Blob columns are left out unless --columns names them.",
     "ramet scan pets.ramet photos --columns path,size --where 'size > 100000' --limit 5\n"
     "ramet scan pets.ramet owners --at 3 --format csv",
     PRINTS_ROWS | WITH(WHERE) | WITH(LIMIT) | WITH(OFFSET) | WITH(COUNT), .run = cli_scan},
    {"get", "STORE TABLE KEY...", "Print one row",
     "A key of several columns takes one operand for each.",
     "ramet get pets.ramet photos cats/tom.jpg --json", PRINTS_ROWS, .run = cli_get},
    {"cat", "STORE TABLE KEY... COLUMN", "Write one payload to standard output",
     "COLUMN may be a path, such as image.bytes. The payload is streamed, so it may be larger than "
     "memory.",
     "ramet cat pets.ramet photos cats/tom.jpg data > tom.jpg", ON_STORE | WITH(AT) | WITH(INDEX),
     .run = cli_cat},
    {"update", "STORE TABLE [KEY...]", "Set columns to expressions",
     "Give either keys or --where. Expressions see each row as it was. If one fails on any row, "
     "nothing changes.",
     "ramet update pets.ramet owners 7 --set 'visits = visits + 1'\n"
     "ramet update pets.ramet photos --set \"label = 'cat'\" --where \"path LIKE 'cats/%'\"",
     COMMITS | WITH(SET) | WITH(WHERE), .run = cli_update},
    {"delete", "STORE TABLE [KEY...]", "Delete rows",
     "Give either keys or --where. Older versions keep the rows until cleanup.",
     "ramet delete pets.ramet photos cats/tom.jpg\n"
     "ramet delete pets.ramet photos --where 'size = 0' -m 'Drop empty files'",
     COMMITS | WITH(WHERE), .run = cli_delete},
    {"history", "STORE TABLE KEY...", "Print each change to one row",
     "Oldest first, with its version, time, author and message.",
     "ramet history pets.ramet owners 7", PRINTS_ROWS, .run = cli_history},
    {"sql", "STORE QUERY", "Print the result of a SQL query",
     "The query runs in DuckDB, over the tables of the store. It needs the Python package.",
     "ramet sql pets.ramet 'select mime, count(*) from photos group by mime'",
     REPORTS | WITH(AT) | WITH(FORMAT) | WITH(GUARD_FORMULAS), .run = cli_extension_rows,
     .package = "ramet[duckdb]"},
    {"alter", "STORE TABLE", "Add, drop, rename or widen columns",
     "Drops, renames, widens and adds, in that order and in one commit. No row is rewritten.",
     "ramet alter pets.ramet owners --add score:float32 --default 0\n"
     "ramet alter pets.ramet owners --rename zip=postcode --drop fax",
     COMMITS | WITH(ADD) | WITH(DEFAULT) | WITH(AS_BLOB) | WITH(DROP) | WITH(RENAME) | WITH(WIDEN) |
         WITH(NAME),
     .run = cli_alter},
    {"drop", "STORE TABLE", "Drop a table", "Older versions keep it until cleanup.",
     "ramet drop pets.ramet calls", COMMITS, .run = cli_drop},
    {"search", "STORE TABLE", "Find rows by words, by a vector, or by both",
     "Prints the ten best rows, or --limit of them, best first.",
     "ramet search pets.ramet owners --text 'black cat' --text-column notes\n"
     "ramet search pets.ramet owners --query '\"black cat\" -dog kitt*' --text-column notes\n"
     "ramet search pets.ramet faces --vector 0.1,0.7,0.2 --metric cosine -n 3",
     PRINTS_ROWS | WITH(TEXT) | WITH(VECTOR) | WITH(TEXT_COLUMN) | WITH(VECTOR_COLUMN) |
         WITH(METRIC) | WITH(QUERY) | WITH(TEXT_COLUMNS) | WITH(WEIGHTS) | WITH(OFFSET) |
         WITH(RECALL) | WITH(EXACT) | WITH(WHERE) | WITH(LIMIT),
     .run = cli_search},
    {"index", "STORE TABLE [COLUMN]", "List, make or remove indexes",
     "Without COLUMN, lists the indexes of the table.",
     "ramet index pets.ramet photos mime\n"
     "ramet index pets.ramet owners notes --kind text --language english\n"
     "ramet index pets.ramet faces v --kind vector --metric cosine",
     COMMITS | WITH(KIND) | WITH(LANGUAGE) | WITH(METRIC) | WITH(DELETE), .run = cli_index},
    {"info", "STORE [TABLE]", "Describe a store or a table",
     "With --json, a table's report also lists its files.",
     "ramet info pets.ramet\nramet info pets.ramet photos", REPORTS | WITH(AT), .run = cli_info},
    {"du", "STORE", "Show what takes the space",
     "Counts live, historical, shared and reclaimable bytes, by table and branch.",
     "ramet du pets.ramet", REPORTS, .run = cli_du},
    {"log", "STORE", "Show the history",
     "Draws the commits that led to the branch, newest first, with forks and merges.",
     "ramet log pets.ramet -n 10\nramet log pets.ramet --all",
     REPORTS | WITH(AT) | WITH(LIMIT) | WITH(ALL), .run = cli_log},
    {"branch", "STORE [NAME]", "List, make or remove branches",
     "A new branch starts at the head of --branch, or at --at, and copies nothing.",
     "ramet branch pets.ramet trial\nramet branch pets.ramet trial --delete",
     REPORTS | WITH(AT) | WITH(DELETE), .run = cli_branch},
    {"tag", "STORE [NAME]", "List, make or remove tags",
     "A tag names a version, and keeps it from cleanup.",
     "ramet tag pets.ramet v1 --at 3 -m 'First release'\nramet tag pets.ramet",
     REPORTS | WITH(AT) | WITH(DELETE) | WITH(MESSAGE), .run = cli_tag},
    {"diff", "STORE TABLE REF", "Print the rows that changed since a version",
     "The column _change is insert, update or delete. On a terminal, a changed cell shows its old "
     "and its new value.",
     "ramet diff pets.ramet photos v1\nramet diff pets.ramet photos main --branch trial "
     "--from-base --stat",
     PRINTS_ROWS | WITH(FROM_BASE) | WITH(OLD) | WITH(STAT), .run = cli_diff},
    {"merge", "STORE REF", "Merge another branch into this one",
     "Merges by key and column, in one commit. If there are conflicts, lists them and changes "
     "nothing.",
     "ramet merge pets.ramet trial\nramet merge pets.ramet trial --on-conflict theirs",
     COMMITS | WITH(ON_CONFLICT) | WITH(DRY_RUN), .run = cli_merge},
    {"restore", "STORE REF", "Bring back an earlier version",
     "Makes a new commit, so the history stays.", "ramet restore pets.ramet v1", COMMITS,
     .run = cli_restore},
    {"flush", "STORE", "Move rows from the log to segments",
     "Afterwards other engines find every row in the table's files.", "ramet flush pets.ramet",
     REPORTS, .run = cli_flush},
    {"compact", "STORE", "Merge small segments and drop deleted rows",
     "Payloads are neither read nor written.", "ramet compact pets.ramet", REPORTS,
     .run = cli_compact},
    {"repack", "STORE", "Rewrite packs of payloads that are mostly dead",
     "A later cleanup frees the old packs.", "ramet repack pets.ramet", REPORTS | WITH(FULL),
     .run = cli_repack},
    {"cleanup", "STORE", "Delete old versions and the files that only they use",
     "Branch heads, tags and pins are always kept. An AGE is a number with s, m, h, d or w, or 0.",
     "ramet cleanup pets.ramet --older-than 30d --dry-run",
     REPORTS | WITH(OLDER_THAN) | WITH(GRACE) | WITH(KEEP) | WITH(DRY_RUN), .run = cli_cleanup},
    {"clone", "STORE DEST", "Make a new store from this one",
     "Without --deep, the clone refers to the files of its source, and pins them there.",
     "ramet clone pets.ramet backup.ramet --deep", REPORTS | WITH(AT) | WITH(DEEP),
     .run = cli_clone},
    {"pin", "STORE [NAME]", "List or remove the pins that clones hold",
     "Remove a pin only once its clone is gone.", "ramet pin pets.ramet", REPORTS | WITH(DELETE),
     .run = cli_pin},
    {"verify", "STORE", "Check every checksum, digest and reference",
     "Names what is damaged, and then exits with 6.", "ramet verify pets.ramet", REPORTS | WITH(AT),
     .run = cli_verify},
    {"help", "[COMMAND]", "Explain a command", "Without COMMAND, lists them all.",
     "ramet help import", WITH(HELP), .run = cli_help},
    {"manual", "", "Print the manual page", "The output is roff source.", "ramet manual | man -l -",
     WITH(HELP), .run = cli_manual},
    {"completion", "SHELL", "Print a completion script", "SHELL is bash, zsh or fish.",
     "source <(ramet completion bash)", WITH(HELP), .run = cli_completion},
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
