#!/bin/sh
# Runs a command without address randomisation where that is allowed. ThreadSanitizer in GCC 12
# cannot start under the wider randomisation of recent kernels.
if setarch -R true 2>/dev/null; then exec setarch -R "$@"; fi
exec "$@"
