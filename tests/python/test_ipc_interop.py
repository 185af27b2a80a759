"""Arrow IPC files and streams, between Ramet and pyarrow."""

from pathlib import Path

import pyarrow as pa
import pytest

import ramet

CORPUS = Path(__file__).resolve().parents[2].parent / "shared" / "corpus" / "arrow"
REFUSED = {
    "generated_decimal32": "decimal32",
    "generated_decimal64": "decimal64",
    "generated_interval": "interval",
    "generated_interval_mdn": "interval",
    "generated_list_view": "list_view",
    "generated_run_end_encoded": "run_end_encoded",
    "generated_union": "union",
}


def read_with_pyarrow(path):
    data = path.read_bytes()
    return (pa.ipc.open_file if data.startswith(b"ARROW1") else pa.ipc.open_stream)(data).read_all()


def has_dictionary(kind):
    if isinstance(kind, pa.BaseExtensionType):
        kind = kind.storage_type
    children = (kind.field(i).type for i in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(has_dictionary, children))


def assert_same(got, wanted):
    got.validate(full=got.num_rows > 0 and is_valid(wanted))
    assert got.schema.equals(wanted.schema)
    assert (got.schema.metadata or {}) == (wanted.schema.metadata or {})
    for ours, theirs in zip(got.columns, wanted.columns, strict=True):
        if has_dictionary(theirs.type):  # The same values may lie at other indices.
            assert ours.to_pylist() == theirs.to_pylist()
        else:
            assert ours.equals(theirs)


def is_valid(table):
    try:
        table.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def mixed_table(rows=1000):
    words = [None if i % 7 == 0 else "word " * (i % 9) for i in range(rows)]
    return pa.table(
        {
            "id": pa.array(range(rows), pa.int64()),
            "text": words,
            "view": pa.array(words, pa.string_view()),
            "tag": pa.array(words).dictionary_encode(),
            "items": [None if i % 5 == 0 else [{"x": i / 2}] * (i % 3) for i in range(rows)],
        }
    )


def write_with_pyarrow(path, batches, new=pa.ipc.new_stream, **options):
    with new(str(path), batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write_batch(batch)


def tagged(*dictionaries):
    """A batch for each dictionary, which uses every entry, last first."""
    arrays = [
        pa.DictionaryArray.from_arrays(pa.array(range(len(d))[::-1], pa.int8()), d)
        for d in dictionaries
    ]
    return [pa.record_batch({"tag": array}) for array in arrays]


@pytest.mark.skipif(not CORPUS.is_dir(), reason=f"Arrow's test files are not at {CORPUS}")
@pytest.mark.parametrize("path", sorted(CORPUS.glob("*")), ids=lambda path: path.name)
def test_corpus_file_comes_in_and_goes_out(path, tmp_path):
    if path.stem in REFUSED:
        with pytest.raises(ramet.UnsupportedError, match=f'column ".+".* {REFUSED[path.stem]}$'):
            ramet.read_file(path).read_all()
        return
    wanted = read_with_pyarrow(path)
    assert_same(ramet.read_file(path).read_all(), wanted)
    ramet.write_file(ramet.read_file(path), tmp_path / "out", format="arrow")
    assert_same(read_with_pyarrow(tmp_path / "out"), wanted)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lz4"},
        {"compression": "zstd"},
        {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4},
    ],
)
def test_compressed_and_old_files_come_in(new, options, tmp_path):
    table = mixed_table().slice(9)
    write_with_pyarrow(tmp_path / "in", table.to_batches(300), new, **options)
    assert_same(ramet.read_file(tmp_path / "in").read_all(), table)


@pytest.mark.parametrize(
    ("new", "dictionaries"),
    [
        (pa.ipc.new_file, (["a"], ["a", "b"], ["a", "b", "c"])),
        (pa.ipc.new_stream, (["a"], ["a", "b"], ["c"], ["c", "a"])),
    ],
)
def test_delta_and_replacement_dictionaries_come_in(new, dictionaries, tmp_path):
    batches = tagged(*dictionaries)
    write_with_pyarrow(tmp_path / "in", batches, new, emit_dictionary_deltas=True)
    assert_same(ramet.read_file(tmp_path / "in").read_all(), pa.Table.from_batches(batches))


def test_small_batches_are_joined_and_large_ones_cut(tmp_path):
    path = tmp_path / "out"
    table = mixed_table()
    ramet.write_file(pa.Table.from_batches(table.to_batches(10)), path, format="arrow")
    assert pa.ipc.open_file(path).num_record_batches == 1
    assert_same(read_with_pyarrow(path), table)

    table = pa.table({"n": range(300_000)})
    ramet.write_file(table, path, format="arrow")
    assert pa.ipc.open_file(path).num_record_batches > 1
    assert_same(read_with_pyarrow(path), table)

    write_with_pyarrow(path, table.to_batches())
    batches = list(ramet.read_file(path))
    assert len(batches) > 1
    assert_same(pa.Table.from_batches(batches), table)


def test_pyarrow_reads_groups_with_different_dictionaries(tmp_path):
    words = [["a", "b"] * 50_000, ["c", "b"] * 50_000]
    table = pa.table({"tag": pa.chunked_array([pa.array(w).dictionary_encode() for w in words])})
    ramet.write_file(table, tmp_path / "out", format="arrow")
    got = read_with_pyarrow(tmp_path / "out")
    assert [chunk.dictionary.to_pylist() for chunk in got["tag"].chunks] == [["a", "b", "c"]] * 2
    assert got["tag"].cast(pa.string()).to_pylist() == words[0] + words[1]


def test_a_stream_cut_inside_a_batch_is_refused_by_name(tmp_path):
    path = tmp_path / "cut.arrows"
    write_with_pyarrow(path, mixed_table().to_batches())
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(
        (ramet.CorruptError, OSError, pa.ArrowException), match=r"cut\.arrows.*cut off"
    ):
        ramet.read_file(path).read_all()
