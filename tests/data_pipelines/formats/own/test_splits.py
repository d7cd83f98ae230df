import shutil
from dataclasses import asdict, replace

import pytest

from data_pipelines.datasets.source import NO_SCORE
from data_pipelines.errors import UserError
from data_pipelines.formats.own.splits import COPIES
from diabolo_jax.config import override, read_settings
from tests.data_pipelines.own_labels import line, read, write


def sides(folder, lines, eval_split="val"):
    settings = write(folder, lines, eval_split=eval_split)
    streams = ("interactions", "evaluation")
    return [{scene.id for scene in read(settings, stream).scenes} for stream in streams]


def test_a_tenth_is_held_out_and_no_photo_moves_as_the_file_grows_or_is_reordered(tmp_path):
    lines = [line(f"{index}.jpg") for index in range(300)]
    train, val = sides(tmp_path, lines)
    assert len(train) + len(val) == len(train | val) == 300 and 15 <= len(val) <= 45
    earlier_train, earlier_val = sides(tmp_path, lines[99::-1])
    assert earlier_train < train and earlier_val < val


@pytest.mark.parametrize(
    ("names", "shares"),
    [
        (["a.jpg", "b.jpg"], [1]),
        ([f"IMG_{i}.jpg" for i in range(30)], [3]),
        ([f"case{i}/{side}.jpg" for i in range(25) for side in ("front", "back")], range(4, 7)),
        ([f"day{i % 7}/{i}/image.jpg" for i in range(100)], range(8, 14)),
    ],
)
def test_a_small_set_gives_a_fair_share_whatever_its_names_and_wherever_it_lies(
    names, shares, tmp_path
):
    train, val = sides(tmp_path, [line(name) for name in names])
    assert len(val) in shares and train == set(names) - val
    moved = sides(tmp_path, [line(f"moved/{name[:-4]}.png") for name in reversed(names)])[1]
    assert {f"{name[6:-4]}.jpg" for name in moved} == val


@pytest.mark.parametrize(
    ("lengths", "held"), [((39, 3), 3), ((3, 39), 3), ((12, 8), 8), ((30, 4, 30), 4)]
)
def test_of_a_few_videos_the_shortest_is_held_out(lengths, held, tmp_path):
    lines = [line(f"{v}/{i}.jpg", group=f"v{v}") for v, n in enumerate(lengths) for i in range(n)]
    assert [len(side) for side in sides(tmp_path, lines)] == [sum(lengths) - held, held]


def test_each_verb_is_on_both_sides_where_it_can_be_and_always_trains(tmp_path):
    verbs = ["stand"] * 18 + ["sit"] * 2 + ["lie"] * 2 + [f"rare{i}" for i in range(8)]
    lines = [line(f"{i}.jpg", rows=[(0, verb)]) for i, verb in enumerate(verbs)]
    train, val = ({verbs[int(name[:-4])] for name in side} for side in sides(tmp_path, lines))
    assert (train, val) == (set(verbs), {"stand", "sit", "lie"})


@pytest.mark.parametrize("groups", [[None], ["clip"] * 4])
def test_what_cannot_be_split_trains_whole(groups, tmp_path):
    lines = [line(f"{i}.jpg", group=group) for i, group in enumerate(groups)]
    assert [len(side) for side in sides(tmp_path, lines)] == [len(groups), 0]
    assert NO_SCORE in read(write(tmp_path, lines, eval_split="val")).dropped


@pytest.mark.parametrize(
    ("keys", "held"),
    [
        ([{"image": f"{i}.jpg"} for i in range(30)], ["9.jpg", "22.jpg"]),
        (
            [{"image": f"{i}/{s}.jpg"} for i in range(2) for s in ("front", "back")],
            ["0/back.jpg", "1/back.jpg"],
        ),
        ([{"image": f"{i}.jpg", "group": i // 2} for i in range(8)], ["6.jpg", "7.jpg"]),
    ],
)
def test_the_rule_of_names_holds_out_what_version_0_1_0_did(keys, held, tmp_path):
    data = write(tmp_path, [line(**each) for each in keys], eval_split="val")
    assert [scene.id for scene in read(replace(data, split_rule="names")).scenes] == held


def test_a_group_stays_on_one_side(tmp_path):
    lines = [line(f"{clip}/{i}.jpg", group=clip) for clip in range(6) for i in range(5)]
    train, val = ({name[0] for name in side} for side in sides(tmp_path, lines))
    assert train and val and not train & val


def test_copies_of_a_photo_stay_on_one_side(tmp_path):
    lines = [line(f"{index}.jpg") for index in range(40)]
    write(tmp_path, lines)
    for index in range(40):
        shutil.copy(tmp_path / f"{index}.jpg", tmp_path / f"copy of {index}.jpg")
    train, val = sides(tmp_path, lines + [line(f"copy of {i}.jpg") for i in range(40)])
    assert len(train | val) == 80
    assert {name.split()[-1] for name in train}.isdisjoint(name.split()[-1] for name in val)


def test_a_copy_of_a_test_photo_is_not_trained_on(tmp_path):
    lines = [line("a.jpg"), line("b.jpg"), line("c.jpg", split="test")]
    settings = write(tmp_path, lines, eval_split="test")
    shutil.copy(tmp_path / "c.jpg", tmp_path / "b.jpg")
    split = read(settings, "interactions")
    assert [scene.id for scene in split.scenes] == ["a.jpg"]
    assert split.dropped == {COPIES: [f"{tmp_path / 'b.jpg'} (line 2)"]}


def test_marked_splits_are_kept_and_test_is_never_touched_by_val(tmp_path):
    marks = {"a": "train", "b": " Val", "c": "test", "d": None, "e": None}
    lines = [line(f"{name}.jpg", split=mark) for name, mark in marks.items()]
    lines[2]["group"] = lines[4]["group"] = "clip"
    assert sides(tmp_path, lines) == [{"a.jpg", "d.jpg"}, {"b.jpg"}]
    assert sides(tmp_path, lines, "test") == [{"a.jpg", "b.jpg", "d.jpg"}, {"c.jpg", "e.jpg"}]
    lines[1]["split"] = "train"
    train, val = sides(tmp_path, lines)
    assert train and val and train | val == {"a.jpg", "b.jpg", "d.jpg"}


@pytest.mark.parametrize(
    ("keys", "eval_split", "message"),
    [
        ([{}, {}], "test", 'No photo in .* has "split": "test"'),
        ([{}, {}], "all", "no photo to train on"),
        ([{"split": "test"}], "test", "no photo for train"),
        ([{"group": 1, "split": "val"}, {"group": 1, "split": "train"}], "val", "line 2.*line 1"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(keys, eval_split, message, tmp_path):
    with pytest.raises(UserError, match=message):
        sides(tmp_path, [line(f"{i}.jpg", **each) for i, each in enumerate(keys)], eval_split)


@pytest.mark.parametrize(
    ("marks", "scored"),
    [([None], "val"), (["train"], "val"), (["train", "test"], "test"), (["test", "val"], "val")],
)
def test_custom_scores_val_unless_there_is_only_test(marks, scored, tmp_path):
    data = write(tmp_path, [line(f"{i}.jpg", split=mark) for i, mark in enumerate(marks)])
    assert read_settings("custom", {"data.labels": data.labels}).data.eval_split == scored


def test_a_model_finds_its_labels_again_and_is_given_all_only_if_it_knows_its_photos(
    tmp_path, monkeypatch
):
    write(tmp_path, [line("a.jpg"), line("b.jpg")])
    other = {"data.labels": write(tmp_path, [line("b.jpg"), line("c.jpg")], "other.jsonl").labels}
    monkeypatch.chdir(tmp_path)
    saved = asdict(read_settings("custom", {"data.labels": "labels.jsonl"}))
    monkeypatch.chdir(tmp_path.parent)
    assert len(read(override(saved, {}).data).scenes) == 1
    assert override(saved, other, knows_its_photos=True).data.eval_split == "all"
    assert override(saved, other).data.eval_split == "val"
