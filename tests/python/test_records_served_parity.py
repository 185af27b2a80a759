"""Through the server, each package's client answers as that package does without one."""

import operator

import lance_context
import pytest
import records_script
from records_remote_script import Blocking, context_calls, remote_context, through
from records_server import ask, serving
from test_records_parity import DIFFERENCES, mismatches

import ramet
from ramet.serve.records import _app

# Their client gives bytes as it always does. Its errors keep their classes only in part.
THEIR_DIFFERENCES = DIFFERENCES | {
    "error": lambda remote, local: issubclass(remote, RuntimeError | ValueError),
    "small": operator.eq,
    "video": operator.eq,
}

# What lance-context's client has no call for.
UNUSED = {
    "rollouts": {"GET /version", "POST /compact", "GET /compact/stats"},
    "contexts": {"GET /version", "PUT /records/batch"},
    "datagen": {"POST /root-status"},
    "generic": {"POST /search", "POST /merge-wal"},
}


@pytest.fixture
def url(tmp_path):
    with serving(tmp_path / "served", allow_external=tmp_path / "media") as url:
        yield url


@pytest.fixture
def used(monkeypatch):
    """The routes that have answered without an error."""
    routes, perform = set(), _app._Server._perform

    async def noting(self, route, *rest):
        answer = await perform(self, route, *rest)
        routes.add(f"{route.method} {route.path}")
        return answer

    monkeypatch.setattr(_app._Server, "_perform", noting)
    return routes


def unused(kind, used):
    return {f"{route.method} {route.path}" for route in _app._KINDS[kind].routes} - used


@pytest.mark.parametrize(
    ("part", "kind"), [("rollout", "rollouts"), ("datagen", "datagen"), ("generic", "generic")]
)
def test_the_released_client_runs_the_script(part, kind, url, used, tmp_path):
    remote = records_script.run(through(lance_context, url), tmp_path, part)
    local = records_script.run(lance_context, tmp_path, part)

    assert remote.keys() == local.keys()
    assert not "\n".join(map(repr, mismatches(remote, local, (), THEIR_DIFFERENCES)))
    assert unused(kind, used) == UNUSED[kind]


def test_the_released_client_uses_a_context(url, used, tmp_path):
    remote = context_calls(remote_context(lance_context, url), tmp_path)
    local = context_calls(lance_context.Context(f"{tmp_path}/local", embedding_dim=2), tmp_path)

    assert not "\n".join(map(repr, mismatches(remote, local, (), THEIR_DIFFERENCES)))
    assert unused("contexts", used) == UNUSED["contexts"]
    with pytest.raises(RuntimeError, match="there is no record"):
        Blocking(Blocking(lance_context.RemoteContext).connect(url, "memory")).fetch_payload("x")


@pytest.mark.parametrize("part", ["rollout", "datagen", "generic", "generic_upkeep"])
def test_our_client_gives_exactly_what_a_local_store_does(part, url, tmp_path):
    remote = records_script.run(through(ramet, url), tmp_path, part)

    assert remote == records_script.run(ramet, tmp_path, part)


def test_our_remote_context_gives_exactly_what_a_local_one_does(url, tmp_path):
    remote = context_calls(remote_context(ramet, url), tmp_path)
    with ramet.Context(tmp_path / "local", embedding_dim=2, allow_external=tmp_path) as local:
        assert remote == context_calls(local, tmp_path)


def test_the_asynchronous_clients_agree(url, tmp_path):
    def calls(package):
        note = records_script.Transcript(tmp_path)
        note("add", (memory := remote_context(package, url)).add(content="hello"))
        note("added", memory.list())
        store = Blocking(Blocking(package.AsyncRolloutStore).connect_or_create(url, "r"))
        note("add one", store.add_one(id="a b", rollout_id="r", binary_payload=b"\r\n--"))
        note("add many", store.add([{"rollout_id": "r", "sequence_order": -1}]))
        store.flush()
        store = Blocking(Blocking(package.AsyncRolloutStore).connect(url, "r"))
        store.checkout(store.version())
        note("read", [store.list(1), store.get_trajectory("r"), store.get_blob("a b")])
        assert ask(url, "DELETE", "/contexts/memory")[0] == ask(url, "DELETE", "/rollouts/r")[0]
        return dict(note)

    assert not "\n".join(map(repr, mismatches(calls(ramet), calls(lance_context))))
