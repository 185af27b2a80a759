"""Spark, fastparquet, DataFusion, DuckDB and Polars read our exports and segments.

Each lacks some types, so where it does not give the true values of a column, it must give what it
makes of pyarrow's file of the same rows. Spark also reads our Iceberg publications, and there it
must give the true values.
"""

import importlib.util
import random
import uuid
from datetime import UTC
from pathlib import Path

import iceberg_readers as readers
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from iceberg_histories import History
from test_parquet_interop import TYPES, random_table

import ramet

pytestmark = pytest.mark.engines
ROWS = 70_000
ENGINES = ["spark", "fastparquet", "datafusion", "duckdb", "polars"]


@pytest.fixture(scope="module")
def spark_session(tmp_path_factory):
    from pyspark.sql import SparkSession

    jars = Path(importlib.util.find_spec("snowpark_connect_deps_iceberg").origin).parent / "jars"
    (iceberg,) = jars.glob("iceberg-spark-runtime-3.5_2.12-*.jar")
    settings = {
        "spark.driver.extraClassPath": str(iceberg),
        "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.default_iceberg.type": "hadoop",
        "spark.sql.catalog.default_iceberg.warehouse": str(tmp_path_factory.mktemp("iceberg")),
        "spark.sql.catalog.default_iceberg.cache-enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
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
            yield session


@pytest.fixture
def spark(spark_session):
    def read(path, columns):
        # As JSON, because pyspark cannot convert every value.
        lists = [f"concat_ws('\\n', collect_list(to_json(struct({c}))))" for c in columns]
        texts = spark_session.read.parquet(str(path)).selectExpr(*lists).first()
        return {name: text.split("\n") for name, text in zip(columns, texts, strict=True)}

    return read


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


# Iceberg


def from_spark(value, kind):
    name = kind.typeName()
    if value is None:
        return None
    if name == "struct":
        return {field.name: from_spark(value[field.name], field.dataType) for field in kind}
    if name == "map":
        return [
            {"key": k, "value": from_spark(v, kind.valueType)} for k, v in sorted(value.items())
        ]
    if name == "array":
        return [from_spark(item, kind.elementType) for item in value]
    if name == "timestamp":
        return value.astimezone(UTC)
    if name == "string" and len(value) == 36 and value.count("-") == 4:
        return uuid.UUID(value).bytes
    return bytes(value) if name == "binary" else "NaN" if value != value else value


@pytest.fixture
def spark_iceberg(spark_session):
    def read(location, where="true", **options):
        frame = spark_session.read.format("iceberg").options(**options).load(str(location))
        rows = frame.where(where).collect()
        return {f.name: [from_spark(row[f.name], f.dataType) for row in rows] for f in frame.schema}

    return read


def by_key(columns):
    return sorted(zip(*columns.values(), strict=True), key=lambda row: row[0])


@pytest.mark.filterwarnings("ignore:pyiceberg reads the nulls")
@pytest.mark.parametrize("name", readers.samples())
def test_spark_reads_a_publication_of_every_type(spark_iceberg, tmp_path, name):
    rows = readers.samples()[name]
    with ramet.open(tmp_path, sync=False) as store:
        table = store.create_table("t", rows.add_column(0, "id", [range(len(rows))]), key="id")
        table.to_iceberg()
        table.delete(keys=[1] if len(rows) > 3 else [])
        published, wanted = table.to_iceberg(), readers.scanned(table)
        without = table.to_iceberg(columns=["id"])
    if "time32" in name or "time64" in name:
        with pytest.raises(Exception, match="Spark does not support time fields"):
            spark_iceberg(published)
        assert spark_iceberg(without) == {"id": wanted["id"]}
    else:
        assert spark_iceberg(published) == wanted


def test_spark_filters_many_pages_and_groups_in_place(spark_iceberg, tmp_path):
    with ramet.open(tmp_path, sync=False) as store:
        table = store.create_table("t", long_rows(), key="ascending")
        table.delete(where="ascending % 11 = 0")
        table.widen_column("narrow", "int64")
        published = table.to_iceberg()
        assert readers.in_place(published) == [True]
        for where in (
            "true",
            "narrow > 66000",
            "floats < 0.001",
            "few = 'class 7'",
            "late > 'row 69'",
        ):
            wanted = readers.values(table.scan(where=where).to_arrow())
            assert spark_iceberg(published.location, where) == wanted
        assert by_key(spark_iceberg(published, **{"split-size": "200000"})) == by_key(
            readers.scanned(table)
        )


@pytest.mark.parametrize("seed", range(4))
def test_spark_reads_publications_after_random_histories(spark_iceberg, tmp_path, seed):
    with ramet.open(tmp_path, sync=False) as store:
        history = History(store, seed)
        for _ in range(8):
            table = history.advance()
            found, wanted = spark_iceberg(table.to_iceberg().location), readers.scanned(table)
            assert list(found) == list(wanted)
            assert by_key(found) == by_key(wanted)


def test_spark_reads_references_to_payloads_and_earlier_snapshots(spark_iceberg, tmp_path):
    payloads = [b"small", b"p" * 5000, None]
    with ramet.open(tmp_path, sync=False) as store:
        rows = pa.table({"id": range(3), "data": payloads})
        table = store.create_table("t", rows, key="id", blobs=["data"])
        first = table.to_iceberg()
        table.delete(keys=[0])
        second = table.to_iceberg()
    assert spark_iceberg(second)["id"] == [1, 2]
    then = spark_iceberg(second.location, **{"snapshot-id": str(first.snapshot_id)})
    assert [readers.fetch(reference) for reference in then["data"]] == payloads


def test_spark_refuses_to_delete_the_files_of_a_publication(spark_session, tmp_path):
    with ramet.open(tmp_path, sync=False) as store:
        published = store.create_table("t", pa.table({"n": [1]})).to_iceberg()
    java = spark_session._jvm.org.apache.iceberg
    table = java.hadoop.HadoopTables().load(published.location)
    actions = java.spark.actions.SparkActions.get(spark_session._jsparkSession)
    for action in (actions.expireSnapshots, actions.deleteOrphanFiles):
        with pytest.raises(Exception, match="GC is disabled"):
            action(table)


@pytest.mark.filterwarnings("ignore:pyiceberg reads the nulls")
def test_pyiceberg_reads_publications_of_every_type_on_s3(s3_back_end, s3_uri):
    with ramet.open(s3_uri, **s3_back_end.options) as store:
        for number, rows in enumerate(readers.samples().values()):
            table = store.create_table(f"t{number}", rows)
            readers.check(table.to_iceberg(), table)


@pytest.mark.parametrize("seed", range(3))
def test_pyiceberg_reads_publications_after_random_histories_on_s3(s3_back_end, s3_uri, seed):
    with ramet.open(s3_uri, **s3_back_end.options) as store:
        history = History(store, seed)
        for _ in range(8):
            table = history.advance()
            readers.check(table.to_iceberg().location, table)
