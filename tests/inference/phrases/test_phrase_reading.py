"""How a phrase is read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.datasets.coco import COCO
from data_pipelines.errors import UserError
from data_pipelines.words import gerund
from diabolo_jax.inference.phrases.reading import Query, read_phrase_file, read_phrases


def read(phrase):
    (query,) = read_phrases([phrase], COCO.classes).values()
    return query


@pytest.mark.parametrize(
    ("phrase", "query"),
    [
        ("type on laptop", Query("type on", "laptop")),
        ("eat hot dog", Query("eat", "hot dog")),
        ("hug teddy bear", Query("hug", "teddy bear")),
        ("  Sit  at the Dining_Table ", Query("Sit at", "dining table")),
        ("wash buses", Query("wash", "bus")),
        ("wear skis", Query("wear", "skis")),
        ("hug someone", Query("hug", "person")),
        ("throw something", Query("throw", None)),
        ("reiten: horse", Query("reiten", "horse")),
        ("\u9a91\uff1ahorse", Query("\u9a91", "horse")),
        ("wave", Query("wave", None, is_alone=True)),
        ("skateboard", Query("skateboard", None, is_alone=True)),
        ("play the violin", Query("play the violin", None, is_alone=True)),
    ],
)
def test_a_phrase_is_a_verb_and_its_target(phrase, query):
    assert read(phrase) == query


@given(st.text("abcé ", min_size=1).filter(str.strip), st.sampled_from(COCO.classes))
def test_an_explicit_target_is_never_guessed(verb, name):
    assert read(f"{verb}:{name}") == Query(" ".join(verb.split()), name)


@pytest.mark.parametrize(
    ("phrase", "message"),
    [
        ("answer:phone", "no class 'phone'. Nearest: cell phone.*--boxes"),
        ("ride:hrose", "Nearest: horse"),
        (":horse", "lacks a verb"),
        ("ride:", "lacks a verb or a class"),
        (" ", "from 1 to 100 characters"),
        ("a" * 101, "from 1 to 100 characters"),
        ("ride\x1b horse", "plain text"),
        (3, "plain text"),
    ],
)
def test_a_bad_phrase_is_refused(phrase, message):
    with pytest.raises(UserError, match=message):
        read(phrase)


def test_too_many_phrases_are_refused():
    with pytest.raises(UserError, match="1,024"):
        read_phrases(map(str, range(1025)), COCO.classes)


def test_a_file_is_read_as_windows_saves_it(tmp_path):
    (file := tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfride horse \r\n\r\n# mine\r\nwave")
    assert read_phrase_file(file) == ["ride horse", "wave"]
    file.write_text("# none\n")
    with pytest.raises(UserError, match="no phrase"):
        read_phrase_file(file)


def test_only_an_english_verb_is_inflected():
    verbs = "Sit_on", "lies on", "riding", "reiten"
    assert [gerund(each) for each in verbs] == ["sitting on", "lying on", "riding", "reiten"]
