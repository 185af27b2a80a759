#!/usr/bin/env bash
# Imports a folder, queries it and reads a payload back. Usage: scripts/demo.sh RAMET FOLDER
set -euo pipefail
PATH=$(realpath "$(dirname "$1")"):$PATH
folder=$2
store=build/demo.ramet
rm -rf "$store"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

show ramet import "$store" files "$folder"
show ramet info "$store"
show ramet scan "$store" files --where "mime LIKE 'image/%' AND size > 100000" --limit 5

# The first key, as a CSV cell: quoted, with doubled quotes, only if it has to be.
key=$(ramet scan "$store" files --columns path --limit 1 --format csv | tail -n +2)
key=${key%$'\r'}
if [[ $key == \"*\" ]]; then
    key=${key:1:-1}
    key=${key//\"\"/\"}
fi
printf '\n$ ramet cat %s files %q data | cmp - %q\n' "$store" "$key" "$folder/$key"
ramet cat -- "$store" files "$key" data | cmp - "$folder/$key"
echo "The payload is the file, byte for byte. The store is in $store."
