"""Synthetic scenes of figures and toys: a dataset that needs no download."""

from pathlib import Path

from data_pipelines.datasets.base import Dataset
from data_pipelines.datasets.drawn.scenes import TAXONOMY, draw_scene
from data_pipelines.datasets.source import Source, Split
from data_pipelines.settings import DataSettings, Stream

__all__ = ["SEEDS", "TAXONOMY", "Drawn", "draw_scene"]

SEEDS: dict[Stream, range] = {
    "interactions": range(3000),
    "plain": range(3000, 3500),
    "evaluation": range(4000, 4200),
}
"""Each stream has a scene for each of its seeds."""
VAL_OFFSET = 1000
"""From the seeds of the test scenes to those of `val`."""


class Drawn(Dataset):
    taxonomy = TAXONOMY
    detection_only = "drawn"
    is_synthetic = True

    def source(self, settings: DataSettings, stream: Stream) -> Source:
        """Its records go stale when the code that draws them changes."""
        offset = VAL_OFFSET if self.split(settings, stream) == "val" else 0
        seeds = range(SEEDS[stream].start + offset, SEEDS[stream].stop + offset)
        overlap = 0 if stream == "evaluation" else settings.overlap
        return Source(
            name=f"drawn-{seeds.start}-{seeds.stop}" + (f"-overlap-{overlap}" if overlap else ""),
            inputs=tuple(sorted(Path(__file__).parent.glob("*.py"))),
            read=lambda: Split(TAXONOMY, [draw_scene(seed, overlap) for seed in seeds]),
        )
