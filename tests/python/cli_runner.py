"""Runs the command in a scratch folder, on a store called "s" and a table called "t"."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

USAGE, NOT_FOUND, INVALID, CONFLICT, CORRUPT = 2, 3, 4, 5, 6


@dataclass
class Cli:
    command: str
    folder: Path

    def run(self, *arguments, code=0, stdin=b"", **options):
        done = subprocess.run(
            [self.command, *map(str, arguments)],
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            **options,
        )
        assert done.returncode == code, done.stderr.decode(errors="replace")
        return done

    def text(self, *arguments):
        return self.run(*arguments).stdout.decode()

    def json(self, command, *arguments):
        return json.loads(self.text(command, "--json", *arguments))

    def error(self, code, *arguments, **options):
        return self.run(*arguments, code=code, **options).stderr.decode()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def load(self, content, *options, name="in.csv"):
        """Imports a file with that content, and gives the notes."""
        return self.run("import", "s", "t", self.write(name, content), *options).stderr.decode()

    def refusal(self, content, *options, name="in.csv", code=INVALID):
        return self.error(code, "import", "s", "t", self.write(name, content), *options)

    def table(self, *options, store="s"):
        """All columns, blobs too."""
        done = self.run("export", store, "t", "-", "--format", "arrow", *options)
        return pa.ipc.open_stream(done.stdout).read_all()

    def column(self, name, *options):
        return self.table(*options)[name].to_pylist()
