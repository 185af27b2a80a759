"""What only TLS shows: whom a client trusts, and what a fork() leaves of OpenSSL."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from s3_server import Certificates

import ramet

FORKS = """
import json, os, signal, sys, threading, warnings
import ramet

warnings.simplefilter("ignore", DeprecationWarning)
uri, forks = sys.argv[1], int(sys.argv[2])
ramet.set_cache_size(0)
table = ramet.open(uri)["t"]
stop = threading.Event()
rounds = []

def connect_and_read():
    while not stop.is_set():
        with ramet.open(uri) as store:
            rounds.append(store["t"].get(1)["x"])

thread = threading.Thread(target=connect_and_read)
thread.start()
outcomes = []
for number in range(forks):
    scan = iter(table.scan())
    next(scan)
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(table.get(number)["x"] != -number)
    outcomes.append(os.waitpid(child, 0)[1])
stop.set()
thread.join()
print(json.dumps([outcomes, rounds]))
"""


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("forks", [25, pytest.param(2000, marks=pytest.mark.long)])
def test_no_child_hangs_after_a_fork_amid_tls_traffic(open_s3, s3_uri, forks):
    store = open_s3(auto_maintain=False)
    for first in range(0, 2000, 500):
        rows = [{"id": key, "x": -key} for key in range(first, first + 500)]
        store["t"].insert(rows) if first else store.create_table("t", rows, key="id")
        store.flush()
    command = [sys.executable, "-c", FORKS, s3_uri, str(forks)]
    outcomes, rounds = json.loads(subprocess.check_output(command))
    assert outcomes == [0] * forks
    assert set(rounds) == {-1}


def test_the_bundle_is_read_once_for_all_connections_and_handles(open_s3, s3_server):
    rows = [{"id": key, "v": bytes([key]) * 9000} for key in range(8)]
    table = open_s3().create_table("t", rows[0], key="id", blobs=["v"])
    for row in rows[1:]:
        table.insert(row)
        table.store.flush()
    bundle = Path(s3_server.certificates.bundle)
    copy = shutil.copy(bundle, bundle.with_name("unread.pem"))

    def bytes_read():
        """From files. What comes from sockets through recv() is not counted."""
        return int(Path("/proc/self/io").read_text().split()[1])

    before = bytes_read()
    for _ in range(3):
        with open_s3(settings={"ca_bundle": copy}) as store:
            assert store["t"].get_blobs(range(8), "v") == [row["v"] for row in rows]
    assert 1 <= (bytes_read() - before) / bundle.stat().st_size < 2


def test_trust_is_not_inherited_from_another_handle_or_an_older_bundle(
    open_s3, s3_server, tmp_path
):
    strangers = Certificates(tmp_path).issue().folder / "ca.pem"
    bundle = tmp_path / "mine.pem"
    shutil.copy(s3_server.certificates.folder / "ca.pem", bundle)
    open_s3(settings={"ca_bundle": bundle})  # It keeps its connections.
    shutil.move(shutil.copy(strangers, tmp_path / "new.pem"), bundle)
    (tmp_path / "garbage.pem").write_text("no certificate")
    for untrusting in (strangers, bundle, tmp_path / "garbage.pem"):
        with pytest.raises(ramet.StorageError, match="is not trusted"):
            open_s3(settings={"ca_bundle": untrusting})


def test_a_certificate_for_another_host_is_refused(open_s3, s3_server, monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost")
    with pytest.raises(ramet.StorageError, match="is not trusted"):
        open_s3(settings={"aws_endpoint": f"https://localhost:{s3_server.port}"})
