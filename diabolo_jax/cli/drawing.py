"""`predict --draw`: a picture for each photo, and for each video a drawn one and its page."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipelines.errors import UserError
from data_pipelines.media.addresses import is_address
from diabolo_jax.cli.outputs import reporting_stop
from diabolo_jax.cli.streams import OnFault, catching
from diabolo_jax.inference.result import Result
from diabolo_jax.video.events import Event
from diabolo_jax.visualization.output_folder import (
    DRAWN_PAGE,
    DRAWN_PHOTO,
    DRAWN_VIDEO,
    OutputFolder,
)

if TYPE_CHECKING:
    from diabolo_jax.video.page import Page


class Drawing:
    def __init__(self, folder: OutputFolder, subjects: tuple[str, ...], on_fault: OnFault) -> None:
        self._folder, self._subjects, self._on_fault = folder, subjects, on_fault
        self._page: Page | None = None

    def of(self, results: Generator[Result, None, None]) -> Generator[Result, None, None]:
        """Passes every result on, and draws those that can be.

        Closing it drops an unfinished video, unless that is live and so cannot be drawn again.
        """
        by_file = groupby(results, lambda result: (str(result.image), result.frame is not None))
        for (source, is_video), of_one_file in by_file:
            if is_video:
                yield from self._of_video(source, of_one_file, results)
                yield from of_one_file  # What is left after a fault.
            for result in of_one_file:
                yield result
                with catching(self._on_fault):
                    self._folder.file(source, DRAWN_PHOTO).save(result.draw())

    def add_event(self, event: Event) -> None:
        if self._page:
            self._page.add_event(event)

    def _of_video(
        self, source: str, frames: Iterable[Result], stream: Generator[Result, None, None]
    ) -> Iterator[Result]:
        from diabolo_jax.video.overlay import Overlay
        from diabolo_jax.video.page import Page
        from diabolo_jax.visualization.video_writer import VideoWriter

        output, overlay = self._folder.file(source, DRAWN_VIDEO), Overlay(self._subjects)
        video, page, is_whole = VideoWriter(output), Page(overlay.colours), False
        self._page = page
        with reporting_stop(output.path), closing(video), closing(page):
            try:
                for result in frames:
                    yield result
                    assert result.ongoing
                    photo, time, ongoing = result.photo(), result.time or 0, result.ongoing()
                    try:
                        video.add(overlay.draw(photo, time, result.shot, ongoing), time)
                    except UserError as fault:
                        is_whole = False
                        self._on_fault(fault)
                        return
                    page.add_frame(photo, time, ongoing)
                    is_whole = is_address(source)
                is_whole = True
            finally:
                if is_whole and is_address(source):
                    stream.close()  # Which ends the events in progress.
                self._page = None
                if is_whole:
                    with catching(self._on_fault):
                        video.finish()
                        title = source if is_address(source) else Path(source).name
                        page.write(output.beside(DRAWN_PAGE), title, output.path)
