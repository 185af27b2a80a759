#!/usr/bin/env bash
# Prints the folder for the tests' files: memory, if there is room, since they spend most of their
# time in syncs otherwise. The simulator is what checks those. TMPDIR overrides it.
free_kib=$(df --output=avail /dev/shm 2>/dev/null | tail -1)
if [ -z "${TMPDIR:-}" ] && [ "${free_kib:-0}" -gt $((10 << 20)) ] &&
    ! findmnt -no OPTIONS /dev/shm | grep -q noexec; then
    echo /dev/shm
else
    echo "${TMPDIR:-/tmp}"
fi
