import re
import shutil
import threading
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_pipelines import builder, pipeline, records
from data_pipelines.batch import MEAN_COLOUR
from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from data_pipelines.scene import NONE
from data_pipelines.settings import DataSettings
from data_pipelines.taxonomy import Taxonomy
from data_pipelines.tf_setup import tf
from tests.data_pipelines import made_up
from tests.data_pipelines.made_up import HOLD, KNIFE, SIT, TAXONOMY, encode, make_scene, noise

SETTINGS = DataSettings(image_size=40, batch_interactions=4, batch_coco=2, max_instances=2)
JITTERED = replace(SETTINGS, min_scale=0.6, max_scale=1.5)
PHOTOS = [noise(*size) for size in [(40, 30), (25, 50), (100, 33), (7, 7), (64, 64)]]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A training scene's number is the bottom edge of its box."""
    verbs = [make_scene([[0, 0, 9, n]], None, [(0, SIT, NONE, NONE)]) for n in range(1, 23)]
    plain = [make_scene([[0, 0, 9, n]], [0]) for n in range(1, 4)]
    scored = [make_scene(image=encode(p), width=p.width, height=p.height) for p in PHOTOS]
    splits = {
        "interactions": Split(TAXONOMY, verbs),
        "plain": Split(Taxonomy("knives", ("knife",), (1,)), plain),
        "evaluation": Split(TAXONOMY, scored),
    }
    settings = DataSettings(records=str(tmp_path_factory.mktemp("records")))
    with pytest.MonkeyPatch.context() as patch:
        made_up.serve(patch, **splits)
        patch.setattr(builder, "SHARD_PHOTOS", 2)
        return {stream: records.prepare(settings, stream) for stream in splits}


def batches(prepared, settings, count, seed=0, first_step=0):
    return list(islice(pipeline.training_batches(prepared, settings, seed, first_step), count))


def numbers(run, has_verbs=True):
    labels = [batch.labels for batch in run]
    return np.concatenate([each.boxes[each.has_verbs == has_verbs, 0, 3] for each in labels])


def test_a_batch_mixes_the_streams_in_the_models_taxonomy(prepared):
    [(images, labels)] = batches(prepared, SETTINGS, 1)
    assert (images.shape, images.dtype) == ((6, 40, 40, 3), np.uint8)
    assert labels.has_verbs.tolist() == [True, False, True, True, False, True]
    plain = ~labels.has_verbs
    assert labels.classes[plain].tolist() == [[KNIFE, NONE]] * 2
    assert labels.known_classes[plain].tolist() == [[False, False, True]] * 2
    assert labels.known_classes[~plain].all()
    assert (labels.verb_weights[~plain, SIT] < labels.verb_weights[~plain, HOLD]).all()
    assert labels.interactions[~plain, 0].tolist() == [[0, SIT, NONE, NONE]] * 4


@given(st.integers(1, 50), st.integers(1, 50))
def test_every_stretch_of_a_batch_has_its_share_of_each_stream(interactions, plain):
    slots = pipeline.interleave({"interactions": interactions, "plain": plain})
    seen = np.cumsum([stream == "plain" for stream in slots])
    assert (len(slots), seen[-1]) == (interactions + plain, plain)
    assert np.abs(seen - np.arange(1, len(slots) + 1) * plain / len(slots)).max() < 1


@pytest.mark.parametrize("window", [1, 1 << 20])
def test_each_epoch_has_every_photo_once_in_an_order_of_its_own(prepared, monkeypatch, window):
    monkeypatch.setattr(pipeline, "SHUFFLE_BYTES", window)
    epochs = numbers(batches(prepared, SETTINGS, 22)).reshape(4, 22)
    assert (np.sort(epochs) == np.arange(1, 23)).all()
    assert len(np.unique(epochs, axis=0)) == 4


def test_resuming_gives_the_batches_of_a_run_that_never_stopped(prepared):
    whole = batches(prepared, JITTERED, 15)
    for step in (0, 3, 11):
        resumed = batches(prepared, JITTERED, 4, first_step=step)
        np.testing.assert_equal(resumed, whole[step : step + 4])


@pytest.mark.parametrize("rows", [[0, 1, 2], [1, 4, 5]])
def test_a_host_gets_its_rows_of_the_whole_batch_and_decodes_no_others(prepared, monkeypatch, rows):
    whole = batches(prepared, JITTERED, 5, first_step=2)
    decoded, augment = [], pipeline.augment
    monkeypatch.setattr(pipeline, "BATCHES_AHEAD", 1)
    monkeypatch.setattr(pipeline, "augment", lambda *given: decoded.append(1) or augment(*given))
    for share, batch in zip(
        islice(pipeline.training_batches(prepared, JITTERED, 0, 2, rows), 5), whole, strict=True
    ):
        np.testing.assert_equal(share.images, batch.images[rows])
        np.testing.assert_equal(list(share.labels), [each[rows] for each in batch.labels])
    assert len(decoded) < 5 * 6


@pytest.mark.parametrize("share", [range(0), range(1, 4)])
def test_a_host_evaluates_its_share_alone(prepared, share):
    run = pipeline.evaluation_batches(prepared["evaluation"], 32, 2, share)
    assert [index for photos in run for index in photos.indices if index != NONE] == list(share)


def test_a_damaged_record_file_is_named(prepared, tmp_path):
    copy = replace(
        prepared["plain"], folder=shutil.copytree(prepared["plain"].folder, tmp_path / "a")
    )
    file = copy.folder / copy.manifest.shards[1].path
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    with pytest.raises(UserError, match=re.escape(f"{file} is damaged")):
        batches(prepared | {"plain": copy}, SETTINGS, 3)


def test_resuming_reads_no_earlier_epoch(prepared):
    run = batches(prepared, SETTINGS, 11, first_step=11 * 10**10)
    assert (np.sort(numbers(run).reshape(2, 22)) == np.arange(1, 23)).all()


@pytest.mark.parametrize("window", [1, 1 << 13, 1 << 20])
def test_the_order_is_that_of_reading_the_files_through(prepared, monkeypatch, window):
    """So 0.1.0 read them, and its runs resume on the batches that they would have had."""
    monkeypatch.setattr(pipeline, "SHUFFLE_BYTES", window)
    monkeypatch.setattr(pipeline, "SHARDS_AT_ONCE", 3)
    stream = prepared["interactions"]
    shards, key = stream.manifest.shards, np.random.SeedSequence([7, 0]).generate_state(1).item()
    wanted = []
    for epoch in range(2):
        seeds = tf.random.stateless_uniform([2], [key, epoch], 1, 2**31 - 1, tf.int64)
        raw = (
            tf.data.Dataset.from_tensor_slices([str(stream.folder / each.path) for each in shards])
            .shuffle(len(shards), seeds[0], reshuffle_each_iteration=False)
            .interleave(tf.data.TFRecordDataset, 3)
            .shuffle(max(1, window * 22 // sum(each.size for each in shards)), seeds[1], False)
        )
        wanted += [int(builder.FEATURES.deserialize_example(each)["boxes"][0, 3]) for each in raw]
    assert numbers(batches(prepared, SETTINGS, 11, seed=7)).tolist() == wanted


def test_a_resumed_host_reads_neither_earlier_records_nor_other_hosts(prepared, tmp_path):
    """Every record but the two that it takes is overwritten."""
    stream, alone = prepared["interactions"], replace(SETTINGS, batch_coco=0)
    wanted = next(pipeline.training_batches(prepared, alone, 0, 4, [1, 2]))
    copy = replace(stream, folder=shutil.copytree(stream.folder, tmp_path / "a"))
    stored = (scene.boxes[0, 3] in numbers([wanted]) for scene in stream.scenes())
    for shard in copy.manifest.shards:
        with (copy.folder / shard.path).open("r+b") as file:
            for size in shard.record_sizes:
                file.read(size) if next(stored) else file.write(bytes(size))
    found = next(pipeline.training_batches({"interactions": copy}, alone, 0, 4, [1, 2]))
    np.testing.assert_equal(found, wanted)


def test_records_whose_manifest_has_no_sizes_give_the_same_batches(prepared):
    stream = prepared["interactions"]
    shards = tuple(replace(shard, record_sizes=()) for shard in stream.manifest.shards)
    bare = prepared | {
        "interactions": replace(stream, manifest=replace(stream.manifest, shards=shards))
    }
    np.testing.assert_equal(batches(bare, SETTINGS, 6), batches(prepared, SETTINGS, 6))


def test_another_seed_gives_another_order(prepared):
    first, second = (numbers(batches(prepared, SETTINGS, 3, seed)) for seed in (0, 1))
    assert (first != second).any()


def test_a_stream_smaller_than_its_batch_repeats_with_new_augmentation(prepared):
    alone = replace(SETTINGS, batch_interactions=0, batch_coco=9)
    [batch] = batches({"plain": prepared["plain"]}, alone, 1)
    assert sorted(numbers([batch], has_verbs=False)) == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert batch.labels.known_classes.shape == (9, 1)
    assert len(np.unique(batch.images, axis=0)) == 9


def test_without_coco_no_plain_records_are_needed(prepared):
    [batch] = batches(
        {"interactions": prepared["interactions"]}, replace(SETTINGS, batch_coco=0), 1
    )
    assert batch.labels.has_verbs.tolist() == [True] * 4


def test_no_thread_outlives_the_batches(prepared):
    before = set(threading.enumerate())
    run = pipeline.training_batches(prepared, SETTINGS, seed=0)
    next(run)
    started = set(threading.enumerate()) - before
    del run
    for thread in started:
        thread.join(60)
    assert started and not any(thread.is_alive() for thread in started)


def test_evaluation_has_each_photo_once_as_pillow_resizes_it(prepared):
    run = list(pipeline.evaluation_batches(prepared["evaluation"], 32, 3))
    images, extents, indices = map(np.concatenate, zip(*run, strict=True))
    sizes = [(32, 24), (16, 32), (32, 10), (32, 32), (32, 32)]
    assert indices.tolist() == [0, 1, 2, 3, 4, NONE]
    np.testing.assert_array_equal(extents[:5], np.array(sizes, np.float32), strict=True)
    for image, photo, size in zip(images[:5], PHOTOS, sizes, strict=True):
        expected = Image.new("RGB", (32, 32), MEAN_COLOUR)
        expected.paste(photo.resize(size, Image.Resampling.BILINEAR))
        np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize("indices", [[], [4, 1], [2, 3]])
def test_photos_are_fetched_by_position(prepared, indices):
    fetched = pipeline.encoded_photos(prepared["evaluation"], indices)
    assert fetched == {index: encode(PHOTOS[index]) for index in indices}
