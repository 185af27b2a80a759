"""The pages of a store, its tables and their rows, read over HTTP."""

import contextlib
import datetime
import io
import shutil
from urllib.parse import urlsplit

import pyarrow as pa
import pytest
import stored_types
from PIL import Image
from served import encoded, running, serving, square
from starlette.applications import Starlette
from starlette.routing import Mount

import ramet
import ramet.serve

RED, BLUE = square("red"), square("blue")
WAV = b"RIFF\0\0\0\0WAVEfmt "
ODD = ["a/b", "..", "?x=1&y#z", "%2F +", "\"'<>", "日本 🐈", " edge ", "back\\slash"]


@pytest.fixture
def db(tmp_path):
    with ramet.open(tmp_path / "s", sync=False) as store:
        yield store


@pytest.fixture
def client(db):
    with serving(db.uri) as client:
        yield client


def keys_of(page):
    return page.texts("[data-row]")


def fields_of(page):
    return {
        div.texts(".name")[0]: div.all("dd")[0] for div in page.all(".fields div") if div.all("dt")
    }


def link_of(page, label):
    return next(a["href"] for a in page.all("a") if label in (a.text, a.attributes.get("title")))


def test_from_the_store_to_a_payload(open_store, back_end):
    db = open_store()
    db.create_table("pets", [{"id": 1, "photo": RED}, {"id": 2, "photo": BLUE}], "id", ["photo"])
    db.tag("v1", message="first")
    db.fork("trial")["pets"].delete(keys=[1], message="Lose one")
    with serving(db.uri, **back_end.options) as client:
        store = client.page("")
        assert store.texts(".tables a") == ["pets 2 rows · 2 columns"]
        assert store.texts(".list .faint") == [
            "version 1",
            "version 2 · from main@1",
            "main@1 · first",
        ]
        assert store.texts(".graph [data-row]") == ["Lose one", "Transaction"]
        assert client.page("space").texts("tbody th") == ["pets", "main", "trial"]
        gallery = client.page(store.all(".tables a")[0]["href"])
        assert [client.request(i["src"]).data for i in gallery.all(".gallery img")] == [RED, BLUE]
        row = client.page(gallery.all("[data-row]")[1]["href"])
        assert row.texts("figcaption")[0].startswith("PNG 8\N{MULTIPLICATION SIGN}8")
        assert client.request(link_of(row, "Download")).data == BLUE
        for ref, keys in (("trial", ["2"]), ("v1", ["1", "2"]), ("trial@1", ["1", "2"])):
            assert keys_of(client.page("table", table="pets", ref=ref)) == keys


def test_an_empty_store_and_an_empty_table(db, client):
    assert "No tables yet" in client.page("").text
    assert "Choose two refs" in client.page("compare").text
    assert client.page("space").all("#part")
    db.create_table("t", pa.schema({"a": pa.string(), "b": pa.binary()}), blobs="b")
    assert client.page("").texts(".tables strong") == ["t"]
    for query in ({}, {"where": "a = 'x'"}, {"q": "x"}, {"page": "last"}):
        assert "The table has no rows" in client.page("table", table="t", **query).text


def test_the_graph_joins_forks_and_merges(db, client):
    table = db.create_table("t", [{"id": 0}], "id", message="root")
    db.fork("side")["t"].insert({"id": 1}, message="on side")
    table.insert({"id": 2}, message="on main")
    db.merge("side", message="joined")
    page = client.page("")
    assert page.texts(".graph [data-row]") == ["joined", "on main", "on side", "root"]
    dots = [f"{dot['cx']} {dot['cy']}" for dot in page.all(".lanes circle")]
    edges = {
        tuple(next(i for i, dot in enumerate(dots) if test(dot)) for test in ends)
        for d in (path["d"] for path in page.all(".lanes path"))
        for ends in [
            (lambda dot, d=d: d.startswith(f"M{dot}Q"), lambda dot, d=d: d.endswith(f" {dot}"))
        ]
    }
    assert edges == {(0, 1), (0, 2), (1, 3), (2, 3)}
    assert keys_of(client.page(link_of(page, "on side"))) == ["1"]
    assert len(client.page("", commits=2).all(".lanes circle")) == 2


@pytest.mark.parametrize("where", ["", "id % 3 > 0", "id % 997 = 5"])
def test_every_page_has_the_rows_of_a_scan(db, client, where):
    table = db.create_table("t", pa.table({"id": range(140_000)}), "id")
    table.delete(where="id BETWEEN 20000 AND 70000 OR id % 11 = 0")
    table.insert([{"id": -2}, {"id": 10**6 + 1}])
    wanted = [str(key) for key in table.scan(where=where or None).to_arrow()["id"].to_pylist()]
    last = -(-len(wanted) // 48)
    for number in {1, 2, last // 5 + 1, last // 2 + 1, last}:
        page = client.page("table", table="t", where=where, page=number)
        assert keys_of(page) == wanted[(number - 1) * 48 : number * 48]
    for beyond in ("last", last + 5):
        page = client.page("table", table="t", where=where, page=beyond)
        assert keys_of(page) == wanted[(last - 1) * 48 :]
        assert page.texts("#count strong") == [f"{len(wanted):,}"]
    table.insert({"id": 997 * 3000 + 5})
    assert keys_of(client.page("table", table="t", where=where, page="last"))[-1] == "2991005"


def test_a_slow_filter_is_counted_only_as_far_as_needed(db, client, monkeypatch):
    monkeypatch.setattr("ramet.serve._listing._COUNT_SECONDS", 0)
    monkeypatch.setattr("ramet.serve._listing._PART_ROWS", 100)
    db.create_table("t", pa.table({"id": range(2000)}), "id")
    first = client.page("table", table="t", where="id % 2 = 0")
    assert first.texts("#count strong")[0].endswith("+")
    seen, page = [], first
    with contextlib.suppress(StopIteration):
        while True:
            seen += keys_of(page)
            page = client.page(link_of(page, "Next page"))
    assert seen == [str(key) for key in range(0, 2000, 2)]
    assert page.texts("#count strong") == ["1,000"]


def test_search_and_more_like_this(db, client):
    rows = [
        {"id": 1, "body": "red fox", "v": [1.0, 0.0]},
        {"id": 2, "body": "grey wolf", "v": [0.9, 0.1]},
        {"id": 3, "body": "red wolf howls", "v": [0.0, 1.0]},
        {"id": 4, "body": None, "v": None},
    ]
    table = db.create_table("t", rows, "id")
    assert keys_of(client.page("table", table="t", q="wolf")) == ["2", "3"]
    assert keys_of(client.page("table", table="t", q="wolf -red")) == ["2"]
    assert keys_of(client.page("table", table="t", q="red", where="id > 1")) == ["3"]
    like = link_of(client.page("row", table="t", key=3), "More like this")
    assert keys_of(client.page(like)) == ["3", "2", "1"]
    assert 'no vector in "v"' in client.page("table", 400, table="t", like=4).texts("#q-mistake")[0]
    table.drop_column("v")
    assert keys_of(client.page("table", table="t", like=1)) == ["1", "3"]
    table.insert({"id": key, "body": "wolf " + "x " * key} for key in range(5, 600))
    wanted = table.search(text="wolf", k=1000)["id"].to_pylist()
    for number in (2, 10, 11, 13):
        page = client.page("table", table="t", q="wolf", page=number)
        assert keys_of(page) == list(map(str, wanted[(number - 1) * 48 : number * 48]))


def test_search_reaches_into_structs_and_lists(db, client):
    rows = [
        {"id": 1, "turns": [{"said": "hello"}], "doc": {"tags": ["old"]}, "deep": [[{"s": "a"}]]},
        {"id": 2, "turns": [{"said": "bye"}], "doc": {"tags": ["new"]}},
    ]
    db.create_table("t", rows, "id")
    for word, key in (("hello", "1"), ("new", "2")):
        assert keys_of(client.page("table", table="t", q=word)) == [key]


@pytest.mark.parametrize(
    ("field", "typed", "status", "cause", "marked"),
    [
        ("where", "é = = 1", 400, "expected a value", "="),
        ("where", "id > 0 AND nme = 1", 400, 'no column "nme"', "n"),
        ("q", 'a "b', 400, "quote", '"'),
        ("ref", "mian", 404, "mian", None),
        ("ref", "main@99", 404, "99", None),
    ],
)
def test_a_mistake_is_shown_where_it_was_typed(db, client, field, typed, status, cause, marked):
    db.create_table("t", [{"id": 1, "é": "a"}], "id")
    page = client.page("table", status, table="t", **{field: typed})
    assert [(i["name"], i["value"]) for i in page.all("[aria-invalid]")] == [(field, typed)]
    assert cause in page.texts(f"#{field}-mistake")[0]
    assert page.texts("mark") == [marked] * bool(marked)


def test_no_parameter_makes_the_server_fail(db, client):
    db.create_table("t", [{"id": 1, "s": "a", "b": RED, "v": [1.0]}], "id", "b")
    db.fork("f")["t"].update({"s": "b"}, keys=[1])
    good = {"table": "t", "ref": "f", "key": 1, "column": "b"}
    names = {
        "": "ref tables branches commits",
        "table": "table where q like by page columns view cover path self",
        "row": "key",
        "history": "key page",
        "compare": "base ref at table show column page merged conflicts direct",
        "payload": "ref key column part",
        "thumbnail": "column size",
    }
    for path, fields in names.items():
        for name in fields.split():
            for bad in ("\0", "-1", "9" * 30, "@", "0", b"\xff", "²"):
                response = client.request(path, **good | {name: bad})
                assert response.status < 500, (path, name, bad)


def test_every_type_is_shown(db, client):
    rows = stored_types.every_column()
    db.create_table("t", rows, "id")
    headings = []
    for window in range(1, -(-(rows.num_columns - 1) // 40) + 1):
        page = client.page("table", table="t", columns=window)
        headings += page.texts("thead .name")[1:]
        assert {cell.text for cell in page.all("tbody tr")[2].all("td")} == {"null"}
    assert keys_of(client.page("table", table="t", q="longer")) in (["0", "1"], ["1", "0"])
    assert headings == rows.column_names[1:]
    page = client.page("row", table="t", key=0)
    assert page.all(".error") == []
    shown = {name.partition(" ")[2]: cell.text for name, cell in fields_of(page).items()}
    assert shown["halffloat"] == "1.0" and shown["decimal256(60, 2)"] == "-1.25"
    assert shown["timestamp[us, tz=Asia/Tokyo]"] == "2020-02-29 10:02:03.000000+0900"
    assert shown["list<item: duration[s]>"] == "[5 s, -172800 s, null]"
    assert shown["extension<arrow.uuid>"] == "00000000-0000-0000-0000-000000000001"
    assert shown["map<string, bool>"] == "x true y false z null"
    assert shown["list<item: string_view>"].startswith('["b", "a longer text')


def test_values_beyond_pythons_own(db, client):
    rows = {
        "id": [1],
        "far": pa.array([2**62], pa.timestamp("s")),
        "day": pa.array([-(2**31) + 1], pa.date32()),
        "zone": pa.array([0], pa.timestamp("s", "Mars/Olympus")),
        "tenth": pa.array([0.1], pa.float32()),
        "nan": [float("nan")],
        "codes": ["a\0b\x1b"],
        "_score": [1],
        "_version": [2],
    }
    db.create_table("t", pa.table(rows), "id")
    shown = {
        name: cell.text for name, cell in fields_of(client.page("row", table="t", key=1)).items()
    }
    assert str(2**62) in shown["far"] and "Mars/Olympus" in shown["zone"]
    assert (shown["tenth"], shown["nan"], shown["codes"]) == ("0.1", "nan", "a␀b␛")
    assert keys_of(client.page("table", table="t", q="a")) == ["1"]
    assert client.page("history", table="t", key=1).texts(".badge") == ["added"]


def keyed_tables():
    for leaf in stored_types.leaves():
        if not pa.types.is_null(leaf.type) and not pa.types.is_floating(leaf.type):
            yield pa.table({"k": leaf[:2]}), "k"
    yield pa.table({"k": pa.array([1, 2], pa.timestamp("ns"))}), "k"
    yield pa.table({"k": ["", "a\0\n"]}), "k"
    yield pa.table({"k": ["é" * 4000, "b"]}), "k"
    yield pa.table({"k": ["a", "a"], "day": [datetime.date.min, datetime.date.max]}), ["day", "k"]
    yield pa.table({"n": [1, 2]}), None


def test_every_kind_of_key_leads_to_its_row_and_its_conflicts(db, client):
    for number, (keys, key) in enumerate(keyed_tables()):
        name = f"t{number}"
        table = db.create_table(name, keys.append_column("b", pa.array([RED, BLUE])), key, "b")
        second = client.page("table", table=name).all("[data-row]")[1]["href"]
        assert client.request(link_of(client.page(second), "Download")).data == BLUE, keys.schema
        with db.fork(name) as fork:
            fork[name].update({"b": square("green")}, where="true")
        table.update({"b": square("white")}, where="true")
        history = client.page(second.replace("row?", "history?"))
        assert client.request(history.all(".del img")[0]["src"]).data == BLUE, keys.schema
        conflicts = client.page("compare", ref=name).all("#conflicts img")
        assert len(conflicts) == 6, keys.schema
        db.drop_table(name)


def test_odd_names(db, client):
    for name in ODD:
        table = db.create_table(name, [{"k": name, name: RED, f"{name}2": name}], "k", [name])
        db.fork(name)[name].update({name: BLUE}, keys=[name])
        card = next(a for a in client.page("").all(".tables a") if a.all("strong")[0].raw() == name)
        row = client.page(client.page(card["href"]).all("[data-row]")[0]["href"])
        assert client.request(link_of(row, "Download")).data == RED
        assert keys_of(client.page(link_of(row, "Rows with the same value"))) == [name.strip()]
        [_, new] = client.page("compare", ref=name).all(".pair img")
        assert client.request(new["src"]).data == BLUE
        db.drop_table(table.name)


@pytest.mark.parametrize("blobs", [["image", "frames", "pages.scan", "named", "note"], []])
def test_media_inside_structs_lists_and_maps(db, client, blobs):
    page = pa.struct({"scan": pa.binary(), "words": pa.list_(pa.string())})
    schema = {
        "id": pa.int64(),
        "image": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
        "frames": pa.list_(pa.list_(pa.binary())),
        "pages": pa.list_(page),
        "named": pa.map_(pa.string(), pa.binary()),
        "note": pa.string(),
    }
    table = db.create_table("t", pa.schema(schema), "id", blobs)
    images = [square((shade, 0, 0)) for shade in range(5)]
    row = {
        "id": 1,
        "image": {"bytes": images[0], "path": "a.png"},
        "frames": [[], None, [images[1], None, images[2]]],
        "pages": [None, {"scan": images[3], "words": ["hi"]}],
        "named": {"voice": WAV, "face": images[4]},
        "note": "some words",
    }
    table.insert([row, {"id": 2}])
    shown = client.page("row", table="t", key=1)
    assert [client.request(image["src"]).data for image in shown.all(".fields img")] == images
    assert [client.request(sound["src"]).data for sound in shown.all("audio")] == [WAV]
    fields = fields_of(shown)
    assert (
        fields["named"].texts(".name") == ["voice", "face"] and fields["note"].text == "some words"
    )
    assert "a.png" in fields["image"].text and '["hi"]' in fields["pages"].text
    assert client.page("row", table="t", key=2).all(".error") == []
    gallery = client.page("table", table="t", cover="pages")
    assert client.request(gallery.all(".cover img")[0]["src"]).data == images[3]
    for parts in ([3, 0], [1, 0], [2, 1], [2, 0, 0]):
        assert (
            client.request("payload", table="t", key=1, column="frames", part=parts).status == 404
        )


def test_huge_cells_make_small_pages(db, client):
    text = "long " * 2_000_000
    row = {"id": 1, "text": text, "numbers": range(200_000), "many": [[b"\xff"] * 300] * 300}
    db.create_table("t", [row | {"numbers": list(row["numbers"])}], "id")
    db.fork("f")["t"].update({"text": text[:100_000] + "tall" + text[100_004:]}, keys=[1])
    assert len(client.request("table", table="t").data) < 20_000
    assert len(client.request("row", table="t", key=1).data) < 100_000
    assert (
        client.request(link_of(client.page("row", table="t", key=1), "The whole value")).data
        == text.encode()
    )
    assert client.page("compare", ref="f").texts("ins") == ["tall"]


def test_a_rows_history(db, client):
    table = db.create_table("t", [{"id": 1, "name": "Tom the cat", "photo": RED}], "id", "photo")
    table.update({"photo": BLUE}, keys=[1], message="Repaint", author="a script")
    table.rename_column("photo", "picture")
    db.rename_table("t", "pets")
    table.update({"name": "Tom the lynx"}, keys=[1])
    table.delete(keys=[1])
    gone = client.page("row", 404, table="pets", key=1)
    history = client.page(gone.all("[data-load] a")[0]["href"])
    assert history.texts(".badge") == ["deleted", "changed", "changed", "added"]
    assert (history.texts("del"), history.texts("ins")) == (["cat"], ["lynx"])
    assert [client.request(image["src"]).data for image in history.all(".pair img")] == [RED, BLUE]
    assert "Repaint a script" in history.text
    assert fields_of(client.page(link_of(history, "version 1")))["name"].text == "Tom the cat"
    db.cleanup(datetime.timedelta(0))
    assert client.request("history", table="pets", key=1).status == 200


def test_ranges_of_a_payload(open_store, back_end):
    film = b"\x1a\x45\xdf\xa3" + bytes(range(256)) * 10_000
    db = open_store()
    db.create_table("t", [{"id": 1, "film": film}, {"id": 2, "film": b""}], "id", "film")
    size = len(film)
    with serving(db.uri, **back_end.options) as client:
        [video] = client.page("row", table="t", key=1).all("video")

        def ask(value, **more):
            got = client.request(video["src"], headers={"Range": value, **more})
            return got.status, got.headers["content-range"], got.data

        assert ask("bytes=5-9") == (206, f"bytes 5-9/{size}", film[5:10])
        assert ask("bytes=100-") == (206, f"bytes 100-{size - 1}/{size}", film[100:])
        assert ask("bytes=-3") == (206, f"bytes {size - 3}-{size - 1}/{size}", film[-3:])
        assert ask(f"bytes=0-{size * 2}") == (206, f"bytes 0-{size - 1}/{size}", film)
        assert ask(f"bytes={size}-") == ask("bytes=-0") == (416, f"bytes */{size}", b"")
        for ignored in ("bytes=9-5", "bytes=0-1,4-5", "lines=1-2", "bytes=x"):
            assert ask(ignored) == (200, None, film)
        assert ask("bytes=5-9", **{"If-Range": '"old"'}) == (200, None, film)
        head = client.request(video["src"], "HEAD")
        assert (head.headers["content-type"], head.headers["content-length"]) == (
            "video/webm",
            str(size),
        )
        assert client.request("payload", table="t", key=2, column="film").data == b""


def test_a_payload_is_read_only_as_far_as_it_is_wanted(db, client):
    db.create_table("t", [{"id": 1, "film": b"\x1a\x45\xdf\xa3" + bytes(64 << 20)}], "id", "film")
    before = ramet.io_stats()["read_bytes"]
    [video] = client.page("table", table="t").all("video")
    assert len(client.request(video["src"], headers={"Range": "bytes=-100"}).data) == 100
    assert ramet.io_stats()["read_bytes"] - before < 1 << 20
    with serving(db.uri) as other:
        other.connection.request("GET", "/" + video["src"])
        with other.connection.getresponse() as response:
            assert len(response.read(1 << 20)) == 1 << 20
    assert ramet.io_stats()["read_bytes"] - before < 32 << 20


def test_thumbnails(db, client):
    wide = Image.new("RGB", (900, 300), "red")
    turned = Image.Exif()
    turned[0x0112] = 6
    depth = Image.linear_gradient("L").resize((900, 300)).convert("I").point(lambda v: v * 200)
    images = {
        "jpeg": encoded(wide, "jpeg"),
        "turned": encoded(wide, "jpeg", exif=turned),
        "cmyk": encoded(wide.convert("CMYK"), "jpeg"),
        "gif": encoded(wide, "gif"),
        "tiff": encoded(wide, "tiff"),
        "bmp": encoded(wide, "bmp"),
        "webp": encoded(wide, "webp"),
        "depth": encoded(depth.convert("I;16")),
        "cut": encoded(depth.convert("L"))[:100],
    }
    db.create_table("t", [{"k": k, "b": b} for k, b in images.items()], "k", "b")
    for name in images:
        response = client.request("thumbnail", table="t", key=name, column="b")
        if name == "cut":
            assert response.status == 422 and b"cannot be decoded" in response.data
            continue
        small = Image.open(io.BytesIO(response.data)).convert("RGB")
        assert small.size == ((107, 320) if name == "turned" else (320, 107))
        wanted = (128, 128, 128) if name == "depth" else (255, 0, 0)
        assert small.getpixel((53, 53)) == pytest.approx(wanted, abs=6), name


def test_the_refs_of_a_remote(db, tmp_path):
    table = db.create_table("t", [{"id": 1, "b": RED * 100}], "id", "b")
    with db.clone(tmp_path / "lazy", lazy=True) as clone, serving(clone.uri) as client:
        table.update({"b": BLUE * 100}, keys=[1])
        clone.fetch()
        store = client.page("", ref="origin/main")
        for link in store.all("main a") + store.all(".ref a"):
            assert client.request(link["href"]).status == 200, link
        changed = client.page(link_of(store, "Review")).all(".pair a")
        assert [client.request(a["href"]).data for a in changed] == [RED * 100, BLUE * 100]
        history = client.page("history", table="t", key=1, ref="origin/main")
        assert history.texts(".badge") == ["changed", "added"]
        clone["t"].insert({"id": 2})
        clone.pull()
        for link in client.page("").all(".graph a"):
            assert client.request(link["href"]).status == 200, link


def test_a_store_that_is_made_anew_is_opened_again(tmp_path):
    def make(name):
        with ramet.open(tmp_path / "s") as store:
            store.create_table(name, [{"a": 1}])

    make("old")
    with serving(tmp_path / "s") as client:
        assert client.page("").texts(".tables strong") == ["old"]
        shutil.rmtree(tmp_path / "s")
        make("new")
        assert client.page("").texts(".tables strong") == ["new"]


def test_the_pages_work_under_a_prefix(db):
    db.create_table("t", [{"id": 1, "b": RED}], "id", "b")
    with running(Starlette(routes=[Mount("/data", ramet.serve.app(db.uri))])) as client:
        page = client.page("data/")
        targets = [e["href"] for e in page.all("[href]")] + [e["src"] for e in page.all("[src]")]
        for target in targets:
            assert not urlsplit(target).netloc and not target.startswith("/")
            assert (
                client.request("data/" + target.removeprefix("./").partition("#")[0]).status == 200
            )


def test_an_erased_row_is_gone_from_a_running_server(db, client):
    db.create_table("t", [{"id": 1, "b": RED}, {"id": 2, "b": BLUE}], "id", "b")
    old = client.page("table", table="t").all(".cover img")[0]["src"]
    assert client.request(old).data == RED
    db.erase("t", keys=[1])
    assert client.request(old).status == 404
    assert keys_of(client.page("table", table="t")) == ["2"]
