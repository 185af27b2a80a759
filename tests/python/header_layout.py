"""The sizes, offsets and enumeration values that a copy of ramet.h gives its callers."""

import re
import subprocess
import tempfile
from pathlib import Path


def members(body):
    """The paths of a struct's members, through nested structs and unions."""
    levels = [[]]
    for token in re.findall(r"[{}]|[^{};]+;", body):
        if token == "{":
            levels.append([])
        elif token == "}":
            closed = levels.pop()
        else:
            name = re.search(r"\(\*(\w+)\)|(\w+)(?:\[\w+\])?;", token)
            name = name[1] or name[2]
            levels[-1].append(name)
            if token.strip() == f"{name};":
                levels[-1] += [f"{name}.{inner}" for inner in closed]
    return levels[0]


def layout(header):
    """Lines of "struct SIZE", "struct.member OFFSET SIZE" and "ENUMERATOR VALUE"."""
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)
    lines = []
    for body, name in re.findall(r"^typedef struct \w* ?\{(.*?)^\} (\w+);", text, re.M | re.S):
        lines.append(f'printf("{name} %zu\\n", sizeof({name}));')
        lines += [
            f'printf("{name}.{path} %zu %zu\\n", offsetof({name}, {path}), '
            f"sizeof((({name} *)0)->{path}));"
            for path in members(body)
        ]
    for body in re.findall(r"typedef enum \{(.*?)\}", text, re.S):
        lines += [f'printf("{name} %d\\n", {name});' for name in re.findall(r"RAMET_\w+", body)]
    source = f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ {" ".join(lines)} }}'
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "layout")
        subprocess.run(["cc", "-xc", "-", "-o", program], input=source, text=True, check=True)
        return subprocess.check_output([program], text=True).splitlines()
