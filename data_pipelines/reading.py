"""Reads any records by their positions, several at a time, and no bytes but theirs."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from data_pipelines.builder import FEATURES
from data_pipelines.errors import UserError
from data_pipelines.manifest import record_sizes
from data_pipelines.records import Records
from data_pipelines.tf_setup import tf

MAX_READS_AT_ONCE = 64
"""A bucket takes tens of milliseconds to answer each."""

Record = dict[str, Any]
"""The fields of a `Scene`, as tf.data gives them."""


def locate(positions: tf.data.Dataset, records: Records) -> tf.data.Dataset:
    """The file, offset and size of the record at each position."""
    rows = []
    for number, shard in enumerate(records.manifest.shards):
        sizes = np.array(
            shard.record_sizes or record_sizes(records.folder / shard.path, shard.count)
        )
        rows.append(np.column_stack([np.full(shard.count, number), sizes.cumsum() - sizes, sizes]))
    files, table = tf.constant(_files(records)), tf.constant(np.concatenate(rows), tf.int64)
    return positions.map(lambda i: (files[table[i, 0]], table[i, 1], table[i, 2]))


def read(located: tf.data.Dataset, sources: Sequence[Records], at_once: int) -> Iterator[Record]:
    """In order. `sources` are searched for the damaged file, if there is one."""
    at_once = min(at_once, MAX_READS_AT_ONCE)
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    options.experimental_optimization.map_parallelization = False
    options.threading.private_threadpool_size = at_once
    parsed = located.map(_read_one, at_once, deterministic=True).with_options(options)
    iterator = parsed.as_numpy_iterator()

    def next_record() -> Record | None:
        try:
            return next(iterator, None)
        except tf.errors.OpError as error:
            raise UserError(_diagnosis(sources) or f"Cannot read the records: {error}") from error

    return iter(next_record, None)


def _read_one(file: tf.Tensor, offset: tf.Tensor, size: tf.Tensor) -> Record:
    # `tf.data.TFRecordDataset` wraps this operation, but takes no offset.
    onwards = tf.raw_ops.TFRecordDatasetV2(
        filenames=file, compression_type="", buffer_size=size, byte_offsets=offset
    )
    raw = tf.data.experimental.from_variant(onwards, tf.TensorSpec((), tf.string))
    return FEATURES.deserialize_example(raw.take(1).get_single_element())


def _files(records: Records) -> list[str]:
    return [str(records.folder / shard.path) for shard in records.manifest.shards]


def _diagnosis(sources: Sequence[Records]) -> str | None:
    """TensorFlow does not say which file is damaged, so each is read through."""
    for records in sources:
        for file in _files(records):
            try:
                deque(tf.data.TFRecordDataset(file), maxlen=0)
            except (tf.errors.DataLossError, tf.errors.NotFoundError):
                return (
                    f"The record file {file} is damaged or gone. Delete {records.folder}, and "
                    "`diabolo train` or `diabolo prepare` will prepare them again."
                )
    return None
