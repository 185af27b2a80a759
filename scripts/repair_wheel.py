"""Copies into a wheel every library that it needs but libc's, and puts it in dist/.

The manylinux policy lets a wheel rely on the system's zlib, Expat and C++ library, which a slim
image lacks. auditwheel has no option to bundle those, so it is given a stricter policy.
"""

import json
import sys
import tempfile
from pathlib import Path

from auditwheel import main, policy
from auditwheel.libc import Libc

BUNDLED = ("libz.", "libexpat.", "libstdc++.")

if __name__ == "__main__":
    policies = json.loads(policy._POLICY_JSON_MAP[Libc.GLIBC].read_text())
    for each in policies:
        each["lib_whitelist"] = [
            lib for lib in each["lib_whitelist"] if not lib.startswith(BUNDLED)
        ]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as stricter:
        json.dump(policies, stricter)
        stricter.flush()
        policy._POLICY_JSON_MAP[Libc.GLIBC] = Path(stricter.name)
        sys.argv[1:] = ["repair", "--wheel-dir", "dist", *sys.argv[1:]]
        sys.exit(main.main())
