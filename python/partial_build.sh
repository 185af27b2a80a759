#!/bin/sh
# partial_build.sh ARCHIVE HEADER OUTPUT: compile a stand-in, which names itself and aborts, for
# each function that ARCHIVE lacks. Python refuses to load a module with unresolved symbols.
set -e
{
  echo '#include <stdio.h>'
  echo '#include <stdlib.h>'
  {
    nm -g "$1" | awk 'NF == 3 { print "have", $3 } NF == 2 { print "need", $2 }'
    tr -d '\n' <"$2" | grep -o 'RAMET_API [^(;#]*(' | sed 's/.*\(ramet_[a-z_]*\)(/need \1/'
  } | awk '$2 ~ /^(rt|ramet)_/ { if ($1 == "have") have[$2]; else need[$2] }
    END { for (name in need) if (!(name in have))
      printf "void %s(void) { fputs(\"%s is missing\\n\", stderr); abort(); }\n", name, name }'
} | cc -fPIC -x c -c -o "$3" -
