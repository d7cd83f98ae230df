"""From records to batches.

tf.data shuffles and mixes the records' positions, and reads those that this host takes. Threads
then decode and augment them with Pillow and OpenCV, which do it faster than TensorFlow.
"""

import itertools
import os
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np
from jaxtyping import UInt8

from data_pipelines.augment import augment
from data_pipelines.batch import Batch, Labels, Photos
from data_pipelines.media import photos
from data_pipelines.reading import Record, locate, read
from data_pipelines.records import Records
from data_pipelines.scene import NONE, Scene
from data_pipelines.settings import DataSettings, Stream, batch_sizes
from data_pipelines.tf_setup import tf
from data_pipelines.training_labels import DetectionOnlyLabeller, to_labels

SHUFFLE_BYTES = 128 << 20
SHARDS_AT_ONCE = 16
BATCHES_AHEAD = 2
MAX_THREADS = 16

Images: TypeAlias = UInt8[np.ndarray, "batch side side 3"]
T = TypeVar("T")


def training_batches(
    records: Mapping[Stream, Records],
    settings: DataSettings,
    seed: int,
    first_step: int = 0,
    rows: Collection[int] | None = None,
) -> Iterator[Batch]:
    """Endless batches, each of which depends only on the seed and its step.

    Given `rows`, only those of each batch. The others are not read.
    """
    sizes = batch_sizes(settings)
    slots = interleave(sizes)
    taken = [rows is None or row in rows for row in range(len(slots))]
    taxonomy = records[next(iter(sizes))].taxonomy
    labellers: dict[Stream, Callable[[Scene], Labels]] = {}
    if "interactions" in sizes:
        weights = records["interactions"].verb_weights
        labellers["interactions"] = lambda scene: to_labels(scene, taxonomy, settings, weights)
    if "plain" in sizes:
        labellers["plain"] = DetectionOnlyLabeller(records["plain"].taxonomy, taxonomy, settings)

    def example(position: int, record: Record) -> tuple[photos.Pixels, Labels]:
        rng = np.random.default_rng([seed, position])
        photo, scene = augment(record["image"], _scene(record), settings, rng)
        return photo, labellers[slots[position % len(slots)]](scene)

    streams = [
        locate(_epochs(records[stream], [seed, index], first_step * size), records[stream])
        for index, (stream, size) in enumerate(sizes.items())
    ]
    choices = tf.constant([list(sizes).index(stream) for stream in slots], tf.int64)
    mixed = tf.data.Dataset.choose_from_datasets(
        streams, tf.data.Dataset.from_tensor_slices(choices).repeat()
    )
    if not all(taken):
        flags = tf.data.Dataset.from_tensor_slices(taken).repeat()
        mixed = tf.data.Dataset.zip(mixed, flags).filter(lambda _, flag: flag).map(lambda r, _: r)
    positions = itertools.compress(itertools.count(first_step * len(slots)), itertools.cycle(taken))
    parsed = read(mixed, [records[stream] for stream in sizes], sum(taken))
    numbered = zip(positions, parsed, strict=False)
    return (
        Batch(images, Labels(*map(np.stack, zip(*labels, strict=True))))
        for images, labels in _in_background(numbered, example, sum(taken), settings.image_size)
    )


def evaluation_batches(
    records: Records, image_size: int, batch_size: int, indices: Collection[int] | None = None
) -> Iterator[Photos]:
    """Every photo once, or those at `indices`, in the records' order. The last batch is padded."""

    def example(index: int, record: Record) -> tuple[photos.Pixels, tuple[photos.Size, int]]:
        extent = photos.fit(int(record["width"]), int(record["height"]), image_size)
        photo = photos.resize(photos.decode(record["image"]), extent)
        return photo, (extent, index)

    numbered = _read_at(records, range(records.count) if indices is None else indices)
    for images, placed in _in_background(numbered, example, batch_size, image_size):
        padding = [((image_size, image_size), NONE)] * (batch_size - len(placed))
        extents, positions = zip(*placed, *padding, strict=True)
        yield Photos(images, np.array(extents, np.float32), np.array(positions, np.int32))


def encoded_photos(records: Records, indices: Collection[int]) -> dict[int, bytes]:
    return {index: record["image"] for index, record in _read_at(records, indices)}


def interleave(sizes: Mapping[Stream, int]) -> list[Stream]:
    """The stream of each place in a batch, spread so that every device gets its share of each."""
    places = [((i + 0.5) / size, stream) for stream, size in sizes.items() for i in range(size)]
    return [stream for _, stream in sorted(places)]


def _epochs(records: Records, seeds: Sequence[int], start: int) -> tf.data.Dataset:
    """Records' positions, from the `start`th on. Each epoch's order is seeded by its number.

    Neighbours on disk come at about the same time, which suits any cache or read-ahead.
    """
    ends = tf.constant(np.cumsum([0, *(shard.count for shard in records.manifest.shards)]))
    size = sum(shard.size for shard in records.manifest.shards)
    window = int(np.clip(SHUFFLE_BYTES * records.count // size, 1, records.count))
    key = np.random.SeedSequence(seeds).generate_state(1).item()

    def epoch(number: tf.Tensor) -> tf.data.Dataset:
        drawn = tf.random.stateless_uniform([2], [key, number], 1, 2**31 - 1, tf.int64)
        return (
            tf.data.Dataset.from_tensor_slices((ends[:-1], ends[1:]))
            .shuffle(len(records.manifest.shards), seed=drawn[0], reshuffle_each_iteration=False)
            .interleave(tf.data.Dataset.range, cycle_length=SHARDS_AT_ONCE)
            .shuffle(window, seed=drawn[1], reshuffle_each_iteration=False)
        )

    first_epoch, done = divmod(start, records.count)
    return tf.data.Dataset.counter(first_epoch).flat_map(epoch).skip(done)


def _read_at(records: Records, indices: Collection[int]) -> Iterator[tuple[int, Record]]:
    """The records with these indices, in the order in which they are stored."""
    stored = np.array(records.positions)
    if not (ordered := sorted(set(indices), key=lambda index: stored[index])):
        return iter(())
    positions = tf.data.Dataset.from_tensor_slices(stored[ordered])
    return zip(ordered, read(locate(positions, records), [records], MAX_THREADS), strict=True)


def _scene(record: Record) -> Scene:
    return replace(Scene(**record), width=int(record["width"]), height=int(record["height"]))


def _in_background(
    numbered: Iterator[tuple[int, Record]],
    example: Callable[[int, Record], tuple[photos.Pixels, T]],
    batch_size: int,
    side: int,
) -> Iterator[tuple[Images, list[T]]]:
    """Makes examples on many threads, and keeps a few batches of them ready, in order.

    The threads end by themselves once the iterator, and with it their pools, is dropped.
    """
    workers = ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1))
    reader = ThreadPoolExecutor(1)

    def fill(square: np.ndarray, item: tuple[int, Record]) -> T:
        photo, about = example(*item)
        photos.paste(photo, square)
        return about

    def next_batch() -> tuple[Images, list[T]] | None:
        images = np.zeros((batch_size, side, side, 3), np.uint8)
        filled = list(workers.map(fill, images, itertools.islice(numbered, batch_size)))
        return (images, filled) if filled else None

    ahead = deque(reader.submit(next_batch) for _ in range(BATCHES_AHEAD))
    while (batch := ahead.popleft().result()) is not None:
        ahead.append(reader.submit(next_batch))
        yield batch
