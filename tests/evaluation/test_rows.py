import json
import pickle
import struct
import sys
from collections import defaultdict
from dataclasses import replace
from types import ModuleType

import numpy as np
import pytest

from data_pipelines.errors import UserError
from diabolo_jax.evaluation.rows import read_rows, write_rows
from diabolo_jax.evaluation.scores import score
from tests.evaluation.cases import NAN, PLAIN, SEVERAL, predictions, random_case

HOLDING = replace(PLAIN, verbs=PLAIN.verbs[:1])
HOLDING_SEVERAL = replace(SEVERAL, verbs=PLAIN.verbs[:1])
PERSON = {"image_id": 7, "person_box": [1, 2, 3, 4]}
ROW = PERSON | {"hold_agent": 0.5, "hold_obj": [5, 6, 7, 8, 0.25]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.pkl", taxonomy=HOLDING):
        (tmp_path / name).write_bytes(content)
        return read_rows(tmp_path / name, taxonomy)

    return read


def assert_is_the_row(read):
    assert read.image_ids == [7]
    assert read.person_boxes.tolist() == [[1, 2, 3, 4]]
    assert read.agent_scores.tolist() == [[0.5]]
    assert read.target_boxes.tolist() == [[5, 6, 7, 8]]
    assert read.triplet_scores.tolist() == [0.25]


@pytest.mark.parametrize("name", ["rows.json", "rows.pkl"])
@pytest.mark.parametrize("taxonomy", [PLAIN, SEVERAL])
@pytest.mark.parametrize("seed", range(3))
def test_written_rows_score_the_same(tmp_path, name, taxonomy, seed):
    scenes, rows = random_case(seed, taxonomy)
    write_rows(tmp_path / name, predictions(rows), taxonomy)
    again = score(read_rows(tmp_path / name, taxonomy), scenes, taxonomy)
    assert again.to_json() == score(predictions(rows), scenes, taxonomy).to_json()


@pytest.mark.parametrize(("name", "load"), [("a.json", json.loads), ("a.pkl", pickle.loads)])
@pytest.mark.parametrize("taxonomy", [HOLDING, HOLDING_SEVERAL])
def test_written_rows_have_the_official_layout(tmp_path, name, load, taxonomy):
    person = np.int64(7), [1, 2, 3, 4], {0: 0.5}
    rows = [(*person, [(0, [5, 6, 7, 8], 0.25)]), (*person, [])]
    write_rows(tmp_path / name, predictions(rows, taxonomy), taxonomy)
    several = taxonomy.protocol.several_targets
    expected = [
        ROW | {"hold_obj": [each] if several else each} for each in (ROW["hold_obj"], [NAN] * 5)
    ]
    np.testing.assert_equal(load((tmp_path / name).read_bytes()), expected)


@pytest.mark.parametrize("name", ["rows.json", "rows.pkl"])
@pytest.mark.parametrize("rows", [[], [(1, [1, 2, 3, 4], {}, [])]])
def test_no_rows_and_no_verbs(tmp_path, name, rows):
    taxonomy = replace(PLAIN, verbs=())
    write_rows(tmp_path / name, predictions(rows, taxonomy), taxonomy)
    assert read_rows(tmp_path / name, taxonomy).agent_scores.shape == (len(rows), 0)


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "f2"])
def test_pickles_of_numpy_values(read, protocol, dtype):
    row = {key: np.array(value, dtype)[()] for key, value in ROW.items()}
    assert_is_the_row(read(pickle.dumps([row | {"image_id": np.int64(7)}], protocol)))


def test_an_id_that_is_a_numpy_string(read):
    assert read(pickle.dumps([ROW | {"image_id": np.str_("HO01")}])).image_ids == ["HO01"]


def test_pickles_of_numpy_1(read):
    content = pickle.dumps([{key: np.array(value)[()] for key, value in ROW.items()}], 2)
    assert b"numpy._core" in content
    assert_is_the_row(read(content.replace(b"numpy._core", b"numpy.core")))


def test_a_pickle_of_python_2(read):
    def text(data):
        return b"U" + bytes([len(data)]) + data

    dtype = b"cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R"
    dtype += b"(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"

    def array(*values):
        empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        data = text(struct.pack(f"<{len(values)}f", *values))
        return empty + b"(K\x01K" + bytes([len(values)]) + b"\x85" + dtype + b"\x89" + data + b"tb"

    row = {
        b"image_id": b"K\x07",
        b"person_box": array(1, 2, 3, 4),
        b"hold_agent": b"cnumpy.core.multiarray\nscalar\n%b%b\x86R"
        % (dtype, text(struct.pack("<f", 0.5))),
        b"hold_obj": array(5, 6, 7, 8, 0.25),
    }
    items = b"".join(text(key) + value for key, value in row.items())
    assert_is_the_row(read(b"\x80\x02]}(" + items + b"ua."))


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("order", "CF")
def test_several_targets_in_an_array(read, protocol, order):
    triplets = np.array([[1, 1, 2, 2, -1], [5, 6, 7, 8, 0.25], [1, 1, 2, 2, NAN]], order=order)
    row = ROW | {"hold_obj": triplets, "hold_agent": np.array(0.5)}
    assert_is_the_row(read(pickle.dumps([row], protocol), taxonomy=HOLDING_SEVERAL))


def test_a_score_of_minus_one_counts_where_a_role_has_one_target(read):
    content = pickle.dumps([ROW | {"hold_obj": [0, 0, 0, 0, -1]}])
    assert read(content).triplet_scores.tolist() == [-1]
    assert np.isnan(read(content).target_boxes).all()


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(("module", "base"), [("utils", defaultdict), ("a_fork", dict)])
def test_absent_keys_of_a_cache_read_as_its_class_has_them(
    read, monkeypatch, protocol, module, base
):
    template = type("CacheTemplate", (base,), {"__module__": module})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module, ModuleType(module))
        sys.modules[module].CacheTemplate = template
        content = pickle.dumps([template(**ROW), template(**PERSON)], protocol)
    cache = read(content)
    assert cache.agent_scores.tolist() == [[0.5], [0]]
    assert cache.triplet_scores.tolist() == [0.25, 0]
    np.testing.assert_allclose(cache.target_boxes, [[5, 6, 7, 8], [0, 0, 0.1, 0.1]])


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("kind", [dict, lambda row: defaultdict(list, row)])
def test_an_absent_key_is_no_prediction(read, kind, protocol):
    rows = [kind(ROW), kind(PERSON | {"cut_agent": 1, "hit_agent": 1})]
    sparse = read(pickle.dumps(rows, protocol), taxonomy=PLAIN)
    np.testing.assert_equal(sparse.agent_scores, [[0.5, NAN, NAN, NAN], [NAN, NAN, 1, NAN]])
    assert sparse.triplet_scores.tolist() == [0.25]
    absent, unknown = sparse.notes
    assert "'cut_instr'" in absent and "hold" not in absent and "'hit_agent'" in unknown


def test_a_pickle_cannot_run_code(read, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(UserError, match=r"io\.open, which could run code"):
        read(pickle.dumps([MakesAFile()]))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it_with_keys_of_ones_own(read, encoding):
    text = json.dumps([ROW | {"model": {"name": "é"}}], indent=1).replace("\n", "\r\n")
    assert_is_the_row(read(text.encode(encoding), "ROWS.JSON"))


@pytest.mark.parametrize(
    ("name", "dump"), [("a.json", lambda rows: json.dumps(rows).encode()), ("a.pkl", pickle.dumps)]
)
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"rows": [ROW]}, "must hold a list of rows"),
        ([ROW, 3, ROW], "row 2: there is no 'image_id'"),
        ([ROW, {"image_id": 7}, ROW], "row 2: there is no 'person_box'"),
        ([{"image_id": 7, "person_box": [1, 2, 3, 4]}], "no row has a key .*'hold_agent'"),
        ([{"image_id": 7, "person_box": [1, 2, 3, 4], "verbs": [1]}], "other keys are: 'verbs'"),
        ([ROW, PERSON | {"Hold_Agent": 1}], "row 2: .* Did you mean 'hold_agent'"),
        ([PERSON | {"hold_agent": 1, "hold_object": []}], "Did you mean 'hold_obj'"),
        ([PERSON | {"hold_agent": 1, "hold_instr": []}], "Did you mean 'hold_obj'"),
        ([ROW | {"image_id": [7]}], "'image_id' is .* a number or a string"),
        ([ROW | {"person_box": [1, 2, 3]}], r"'person_box' is \[1, 2, 3\]"),
        ([ROW | {"hold_agent": None}], "'hold_agent' is None.*NaN"),
        ([ROW | {"hold_obj": None}], "'hold_obj' is None"),
        ([ROW | {"hold_obj": [1, 2, 3, 4]}], r"'hold_obj' is .*y2, score\]"),
    ],
)
def test_a_faulty_row_is_named(read, name, dump, rows, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(dump(rows), name)


@pytest.mark.parametrize("name", ["a.json", "a.pkl"])
@pytest.mark.parametrize("content", [b"", b"[{", pickle.dumps([ROW])[:-9]])
def test_a_damaged_file_is_named(read, name, content):
    with pytest.raises(UserError, match=f"Cannot read .*{name}"):
        read(content, name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.json: No such file"):
        read_rows(tmp_path / "absent.json", PLAIN)
