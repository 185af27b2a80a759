"""Comparing refs in the pages, and merging from there."""

from urllib.parse import urlencode

import pyarrow as pa
import pytest
from served import serving, square

RED, BLUE, GREEN = square("red"), square("blue"), square("green")


@pytest.fixture
def db(open_store):
    db = open_store()
    rows = [{"id": key, "label": "a small cat", "photo": RED} for key in range(4)]
    db.create_table("pets", rows, "id", "photo")
    return db


@pytest.fixture
def client(db, back_end):
    with serving(db.uri, write=True, **back_end.options) as client:
        yield client


def submit(client, page, **typed):
    form = {i["name"]: i.attributes.get("value", "") for i in page.all(".merge input")}
    return client.request("merge", "POST", urlencode(form | typed))


def labels(open_store):
    return {row["id"]: row["label"] for row in open_store()["pets"].scan().to_pylist()}


def lines(page):
    return sorted(page.texts("[data-rows] tbody th"))


def follow(client, page, text):
    return client.page(next(a["href"] for a in page.all("a") if a.text == text))


def test_a_review_and_its_merge(db, client, open_store):
    pets = db.fork("trial")["pets"]
    pets.upsert([{"id": 0, "photo": BLUE}, {"id": 1, "label": "a small lynx"}, {"id": 9}])
    pets.delete(keys=[2])
    db["pets"].insert({"id": 7, "label": "ours"})
    page = client.page("compare", ref="trial")
    assert lines(page) == ["0 changed", "1 changed", "2 deleted", "9 added"]
    assert page.texts(".switch a") == ["All 4", "Changed 2", "Added 1", "Deleted 1"]
    assert (page.texts("del"), page.texts("ins")) == (["cat"], ["lynx"])
    assert [client.request(image["src"]).data for image in page.all(".pair img")] == [RED, BLUE]
    assert lines(follow(client, page, "Deleted 1")) == ["2 deleted"]
    assert lines(follow(client, page, "photo 1")) == ["0 changed"]
    assert "7 deleted" in lines(client.page("compare", ref="trial", direct=1))

    done = submit(client, page, message="Reviewed é", author="a tester")
    assert done.status == 303
    after = client.page(done.headers["location"])
    assert after.texts(".notice") == ["Merged into main as version 3."]
    assert lines(follow(client, after, "version 3")) == lines(page)
    assert labels(open_store) == {
        0: "a small cat",
        1: "a small lynx",
        3: "a small cat",
        7: "ours",
        9: None,
    }
    [entry] = open_store().log(1)
    assert (entry["message"], entry["author"]) == ("Reviewed é", "a tester")
    assert "Nothing to merge" in client.page("compare", ref="trial").text
    assert submit(client, page).status == 303 and open_store().version == 3


def test_what_is_merged_is_what_was_reviewed(db, client, open_store):
    pets = db.fork("trial")["pets"]
    pets.insert({"id": key, "label": "seen"} for key in range(10, 70))
    first = client.page("compare", ref="trial")
    pets.upsert([{"id": 0, "label": "unseen"}, {"id": 69, "label": "unseen"}])
    db["pets"].insert({"id": 7, "label": "ours"})
    second = follow(client, first, "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}")
    assert len(lines(second)) == 12 and "unseen" not in second.text
    assert "has moved on to version 3" in second.texts(".notice")[0]
    after = client.page(submit(client, second).headers["location"])
    assert set(labels(open_store).values()) == {"a small cat", "seen", "ours"}
    assert lines(after) == ["0 changed", "69 changed"] and "are not merged" in after.text


@pytest.mark.disk_only
def test_a_branch_that_was_made_anew_is_not_merged_unseen(db, client, open_store):
    db.fork("target")
    db.fork("trial")["pets"].update({"label": "seen"}, keys=[0])
    into_main, into_target = (
        client.page("compare", base=b, ref="trial") for b in ("main", "target")
    )
    db.delete_branch("target")
    db.fork("target")
    assert submit(client, into_target).status == 409
    assert open_store(branch="target").version == 1
    db.delete_branch("trial")
    db.fork("trial")["pets"].update({"label": "unseen"}, keys=[0])
    assert submit(client, into_main).status < 500
    assert "unseen" not in labels(open_store).values()
    assert submit(client, into_main, at="trial").status == 400


@pytest.mark.parametrize(
    ("side", "photo"), [("ours", GREEN), ("theirs", BLUE)], ids=["ours", "theirs"]
)
def test_conflicts(db, client, open_store, side, photo):
    pets = db.fork("trial")["pets"]
    pets.upsert([{"id": 0, "photo": BLUE}, {"id": 1, "label": "lynx"}, {"id": 3, "label": "puma"}])
    clean = client.page("compare", ref="trial")
    db["pets"].update({"photo": GREEN}, keys=[0])
    db["pets"].delete(keys=[1])
    refused = submit(client, clean, message="my words")
    assert refused.status == 409 and b'value="my words"' in refused.data

    page = client.page("compare", ref="trial")
    assert page.texts(".merge h2") == ["The merge has 2 conflicts"]
    assert sorted(page.texts("#conflicts tbody th")) == [
        "pets / 0 / photo both changed it",
        "pets / 1 changed and deleted",
    ]
    assert [client.request(i["src"]).data for i in page.all("#conflicts img")] == [RED, GREEN, BLUE]
    db["pets"].update({"label": "a conflict that nobody saw"}, keys=[3])
    assert submit(client, page, on_conflict=side).status == 409
    assert open_store().version == 4
    assert submit(client, client.page("compare", ref="trial"), on_conflict=side).status == 303
    assert open_store()["pets"].get_blob(0, "photo") == photo


@pytest.mark.disk_only
def test_schemas_are_compared_by_identity(db, client):
    db.create_table("gone", [{"id": 1}], "id")
    trial = db.fork("trial")
    pets = trial["pets"]
    pets.update({"photo": BLUE}, keys=[0])
    pets.drop_column("label")
    pets.rename_column("photo", "label")
    pets.add_column("age", pa.int8())
    pets.update({"age": 3}, keys=[0])
    pets.create_index("age")
    trial.drop_table("gone")
    trial.rename_table("pets", "gone")
    trial.create_table("pets", [{"id": 5}], "id")
    page = client.page("compare", ref="trial")
    assert page.texts(".notes li") == [
        "Renamed from “pets”",
        "Renamed the column “photo” to “label”",
        "Added the column “age”, of int8",
        "Dropped the column “label”",
        "Added a btree index on “age”",
    ]
    assert [client.request(image["src"]).data for image in page.all(".pair img")] == [RED, BLUE]
    assert page.texts(".pair")[1] == "Before: no such column → After: 3"
    others = [client.page(tab["href"]) for tab in page.all(".tabs a")[1:]]
    assert [lines(other) for other in others] == [["5 added"], ["1 deleted"]]
    db["pets"].rename_column("photo", "picture")
    conflicts = client.page("compare", ref="trial").texts("#conflicts td")
    assert conflicts == ["photo", "picture", "label"]


@pytest.mark.disk_only
def test_without_write_nothing_changes(db, client, tmp_path):
    db.fork("trial")["pets"].delete(keys=[0])
    form = client.page("compare", ref="trial")
    db.close()
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with serving(db.uri) as reader:
        page = reader.page("compare", ref="trial")
        assert "Ready to merge" in page.text and page.all("#merge") == []
        assert submit(reader, form).status == 403
        assert reader.request("merge").status == 405
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == files


@pytest.mark.disk_only
def test_a_wrong_ref_is_marked_and_only_a_branch_is_merged_into(db, client):
    for field in ("base", "ref"):
        page = client.page("compare", 400, **{field: "nowhere"})
        assert [i["name"] for i in page.all("[aria-invalid]")] == [field]
    db.tag("v1")
    db["pets"].delete(keys=[0])
    page = client.page("compare", base="v1")
    assert lines(page) == ["0 deleted"] and page.all(".merge") == []
