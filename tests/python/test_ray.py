"""Ray Data jobs on a local cluster of two workers, with their tables on S3."""

import os
import signal
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from ray_cluster import local_cluster
from stored_types import check_columns, every_column

import ramet

pytestmark = pytest.mark.ray

ROWS = 400
PHOTOS = pa.schema([("id", pa.int64()), ("photo", pa.large_binary())])


@pytest.fixture(scope="module")
def ray():
    with local_cluster() as ray:
        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
        yield ray


@pytest.fixture
def jobs(ray):
    import ramet.ray

    return ramet.ray


def photo(key):
    return f"photo {key};".encode() * 1000


def create_photos(store):
    table = store.create_table("photos", PHOTOS, key="id", blobs=["photo"])
    quarters = [range(start, start + ROWS // 4) for start in range(0, ROWS, ROWS // 4)]
    tickets = [table.stage([{"id": k, "photo": photo(k)} for k in keys]) for keys in quarters]
    table.commit_staged(tickets)
    return table


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def die_once(marker):
    """Kills the worker that first gets here."""
    try:
        marker.touch(exist_ok=False)
    except (FileExistsError, FileNotFoundError):  # Workers outlive its test.
        return
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("key", ["id", None])
def test_a_job_transforms_payloads_in_one_commit_and_survives_killed_workers(
    jobs, open_s3, tmp_path, key
):
    store = open_s3(auto_maintain=False)
    source = create_photos(store)
    target = store.create_table("loud", PHOTOS, key=key, blobs=["photo"])
    version = store.version

    def shout(row):
        if row["id"] == 250:
            die_once(tmp_path / "transforming")
        # The worker's first stage then writes all its files, but never reports them.
        stage = ramet.Table.stage
        if stage.__module__.startswith("ramet"):
            ramet.Table.stage = lambda *given: (stage(*given), die_once(marker_of_staging()))[0]
        os.environ["STAGING_MARKER"] = str(tmp_path / "staged")
        return row | {"photo": row["photo"].upper()}

    def marker_of_staging():
        return Path(os.environ["STAGING_MARKER"])

    dataset = jobs.read_ramet(source, ["id", "photo"], override_num_blocks=4).map(shout)
    commit = jobs.write_ramet(dataset, target, message="Shout")

    assert sorted(path.name for path in tmp_path.iterdir()) == ["staged", "transforming"]
    fresh = open_s3()
    assert (commit.rows, commit.version, fresh.version) == (ROWS, version + 1, version + 1)
    assert fresh.log()[0]["message"] == "Shout"
    assert by_id(fresh["loud"].scan(PHOTOS.names).to_pylist()) == [
        {"id": key, "photo": photo(key).upper()} for key in range(ROWS)
    ]
    fresh.verify()


def test_a_later_projection_and_filter_spare_the_payloads_that_they_drop(jobs, open_s3, proxy):
    from ray.data.expressions import col

    def payload_bytes():
        return sum(r.reply_bytes for r in proxy.take_requests() if "/_blobs/" in r.path)

    create_photos(open_s3())
    dataset = jobs.read_ramet(
        open_s3(via=proxy)["photos"], ["id", "photo"], "id != ?", [8], override_num_blocks=2
    )
    assert len(dataset.select_columns(["id"]).take_all()) == dataset.count() == ROWS - 1
    assert payload_bytes() == 0
    few = dataset.filter(expr=(col("id") > 6) & (col("id") < 10)).select_columns(["photo"])
    assert sorted(row["photo"] for row in few.take_all()) == [photo(7), photo(9)]
    assert 0 < payload_bytes() <= 3 * len(photo(7))


def test_filters_keep_the_rows_that_ray_keeps(ray, jobs, open_s3):
    from ray.data.expressions import col

    data = pa.table(
        {"id": range(5), "x": [1.0, None, float("nan"), -2.0, 7.0], "s": [*"abc", None, "Ee"]}
    )
    table = open_s3().create_table("t", data, key="id")
    dataset = jobs.read_ramet(table, override_num_blocks=1)
    table.delete(keys=[0])  # The dataset is fixed to the version before.
    for condition in [
        ~(col("x") > 0.0),
        col("s").is_in(["a", "c"]) | col("x").is_null(),
        (col("id") % 2 == 0) & (col("s").str.len() == 1),
    ]:
        wanted = ray.data.from_arrow(data).filter(expr=condition).select_columns(["id"])
        assert dataset.filter(expr=condition).select_columns(["id"]).take_all() == wanted.take_all()


def test_numpy_vectors_are_upserted_as_lists(jobs, open_s3):
    schema = pa.schema([("id", pa.int64()), ("v", pa.list_(pa.float32(), 2))])
    table = open_s3().create_table("t", schema, key="id")
    table.insert([{"id": 1}, {"id": 2}])
    dataset = jobs.read_ramet(table, ["id"], override_num_blocks=1).map_batches(
        lambda batch: batch | {"v": batch["id"][:, None] * [0.5, 2]}
    )
    jobs.write_ramet(dataset, table, "upsert")
    assert open_s3()["t"].scan().to_pylist() == [{"id": 1, "v": [0.5, 2]}, {"id": 2, "v": [1, 4]}]


def test_a_job_that_fails_or_has_no_rows_commits_nothing(ray, jobs, open_s3):
    store = open_s3()
    table = store.create_table("t", pa.schema([("id", pa.int64())]), key="id")
    assert jobs.write_ramet(jobs.read_ramet(table), table).rows == 0
    numbers = ray.data.range(4, override_num_blocks=2)
    with pytest.raises(ramet.ExistsError):
        jobs.write_ramet(numbers.map(lambda row: {"id": row["id"] % 2}), table)
    with pytest.raises(Exception, match="by zero"):
        jobs.write_ramet(numbers.map(lambda row: {"id": 6 // (3 - int(row["id"]))}), table)
    with pytest.raises(ramet.InvalidError, match="mode"):
        jobs.write_ramet(numbers, table, "replace")
    assert (open_s3().version, len(table)) == (1, 0)


def test_every_type_passes_a_filter_and_renames(ray, jobs, tmp_path):
    from ray.data.expressions import col

    rows = every_column()
    with ramet.open(tmp_path) as store:
        dataset = jobs.read_ramet(store.create_table("t", rows, key="id"), override_num_blocks=1)
        dataset = dataset.rename_columns({"id": "key"}).filter(expr=col("key") > 0)
        got = pa.concat_tables(ray.get(dataset.to_arrow_refs()))
    assert got["key"].to_pylist() == [1, 2]
    check_columns(rows, lambda name: got[name].to_pylist(), slice(1, None))


def test_derive_loads_a_model_once_and_outlives_a_worker(jobs, open_s3, tmp_path):
    class Thumbnails:
        def __init__(self):
            (tmp_path / f"loaded{os.getpid()}").touch(exist_ok=False)

        def __call__(self, batch):
            if batch["id"][0].as_py() >= 350:
                die_once(tmp_path / "died")
            with open(tmp_path / "calls", "a") as calls:
                print(len(batch), file=calls)
            return [data[:5000] for data in batch["photo"].to_pylist()]

    def derive():
        return jobs.derive(table, "small", Thumbnails, ["id", "photo"], batch_size=50, **options)

    table, options = create_photos(open_s3()), {"concurrency": 2, "commit_seconds": 0}
    table.add_column("small", "binary", blob=True)
    assert derive() == {"rows": ROWS}
    assert len(list(tmp_path.glob("loaded*"))) == 3
    assert sum(map(int, (tmp_path / "calls").read_text().split())) == ROWS + 50
    table.upsert({"id": 7, "photo": b"edited"})
    assert derive() == {"rows": 1}
    expected = [b"edited" if key == 7 else photo(key)[:5000] for key in range(ROWS)]
    assert open_s3()["photos"].get_blobs(range(ROWS), "small") == expected
    assert table.store.verify()["problems"] == []


@pytest.mark.parametrize("key", [["a", "b"], None])
def test_derive_keeps_what_it_has_and_skips_what_was_edited(jobs, open_s3, key):
    rows = pa.table({"a": range(3000), "b": ["x"] * 3000, "n": range(3000)})
    table = open_s3().create_table("t", rows, key=key)

    def double(batch):
        if batch["n"][0].as_py() == 10:
            table.update({"n": -1}, where="a = 11")
        if batch["n"][-1].as_py() == 2999:
            raise ZeroDivisionError
        return [2 * n for n in batch["n"].to_pylist()]

    with pytest.raises(ZeroDivisionError):
        jobs.derive(table, "twice", double, ["n"], "1", "a >= ?", [0], 10, concurrency=1)
    found = open_s3()["t"]
    assert found.count("twice = 2 * n") == found.count("twice IS NOT NULL") == 10 + 2048 - 1
