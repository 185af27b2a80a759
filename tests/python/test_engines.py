"""Spark, fastparquet, DataFusion, DuckDB and Polars read our exports and segments.

Each lacks some types, so where it does not give the true values of a column, it must give what it
makes of pyarrow's file of the same rows.
"""

import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_parquet_interop import TYPES, random_table

import ramet

pytestmark = pytest.mark.engines
ROWS = 70_000
ENGINES = ["spark", "fastparquet", "datafusion", "duckdb", "polars"]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
            session.sparkContext.setLogLevel("OFF")

            def read(path, columns):
                # As JSON, because pyspark cannot convert every value.
                lists = [f"concat_ws('\\n', collect_list(to_json(struct({c}))))" for c in columns]
                texts = session.read.parquet(str(path)).selectExpr(*lists).first()
                return {name: text.split("\n") for name, text in zip(columns, texts, strict=True)}

            yield read


@pytest.fixture
def fastparquet():
    import fastparquet

    def read(path, columns):
        with path.open("rb") as file:
            frame = fastparquet.ParquetFile(file).to_pandas()
        kept = [name for name in frame if name.split(".")[0] in columns]
        return {n: frame[n].astype(object).where(frame[n].notna(), None).tolist() for n in kept}

    return read


@pytest.fixture
def datafusion():
    import datafusion

    context = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(1))
    return lambda path, columns: rows_of(context.read_parquet(str(path)).to_arrow_table(), columns)


@pytest.fixture(scope="module")
def duckdb():
    import duckdb

    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=config) as duck:
        yield lambda path, columns: rows_of(duck.read_parquet(str(path)).to_arrow_table(), columns)


@pytest.fixture
def polars():
    import polars

    return lambda path, columns: rows_of(polars.read_parquet(path).to_arrow(), columns)


def rows_of(table, columns):
    return table.select(columns).to_pydict()


def long_rows():
    """Many pages and two groups, in every encoding and codec that we write."""
    rng = random.Random(1)

    def column(make, kind=None, nulls=0.0):
        return pa.array([None if rng.random() < nulls else make(i) for i in range(ROWS)], kind)

    return pa.table(
        {
            "ascending": column(lambda i: 10**12 + 3 * i),
            "deltas": column(lambda _: rng.getrandbits(45), nulls=0.1),
            "narrow": column(lambda i: i - rng.randrange(9), pa.int32()),
            "floats": column(lambda _: rng.random(), nulls=0.1),
            "flags": column(lambda _: rng.random() < 0.5, nulls=0.1),
            "names": column(lambda _: "é" * rng.randrange(9) + str(rng.random()), nulls=0.1),
            "lines": column(lambda i: f"a line that keeps repeating itself {i}"),
            "late": column(lambda i: f"row {i}" if i > 60_000 else None),
            "noise": column(lambda _: rng.randbytes(rng.randrange(12))),
            "few": column(lambda _: f"class {rng.randrange(300)}", nulls=0.1),
            "words": column(lambda i: [f"w{i + k}" for k in range(i % 3)], nulls=0.1),
        }
    )


def extension_rows():
    ids = pa.array([uuid.UUID(int=i).bytes for i in range(3)] + [None], pa.uuid())
    return pa.table({"uuid": ids, "json": pa.array(['{"a":1}', "[]", None, "2"], pa.json_())})


SAMPLES = {
    "four names": lambda: pa.table({"name": [None, "alice", "bob", "eve"]}),
    "long": long_rows,
    "uuid": lambda: extension_rows().select(["uuid"]),
    "json": lambda: extension_rows().select(["json"]),
    **{str(kind): lambda kind=kind: random_table(kind, 200) for kind in TYPES},
}


@pytest.fixture(scope="module", params=SAMPLES)
def files(request, tmp_path_factory):
    """The true columns, pyarrow's file, our export and our segment."""
    rows, folder = SAMPLES[request.param](), tmp_path_factory.mktemp("files")
    ramet.write_file(rows, folder / "export.parquet", format="parquet")
    with ramet.open(folder / "store", sync=False) as store:
        store.create_table("t", rows)
        store.flush()
    (segment,) = folder.glob("store/data/*.parquet")
    told = pq.read_table(folder / "export.parquet")
    assert told.to_pydict() == rows.to_pydict()
    # pyarrow cannot write every fixed-size type, and we tell others of plain ones in their place.
    fixed = "fixed_size" in str(rows.schema.types)
    pq.write_table(told if fixed else rows, folder / "pyarrow.parquet", data_page_version="1.0")
    return rows.to_pydict(), folder / "pyarrow.parquet", folder / "export.parquet", segment


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_reads_our_files_as_it_reads_pyarrows(request, files, engine):
    true, theirs, export, segment = files
    read, sample = request.getfixturevalue(engine), request.node.callspec.params["files"]
    if engine == "fastparquet" and sample == "map<int32, list<item: string>>":
        pytest.skip("fastparquet reads only the keys of such a map, whoever wrote it")
    try:
        wanted = read(theirs, list(true))
    except Exception as error:
        if sample not in ("four names", "long"):
            pytest.skip(f"{engine} cannot read pyarrow's {sample}: {type(error).__name__}")
        wanted = true
    # fastparquet lacks the delta encodings of segments, as docs/format/parquet.md says.
    for path in [export] if engine == "fastparquet" else [export, segment]:
        found = read(path, list(true))
        assert list(found) == list(wanted)
        wrong = [n for n, values in found.items() if values not in (true.get(n), wanted[n])]
        assert not wrong, path
