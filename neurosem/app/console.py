"""Progress bars and log lines on standard error."""

import logging
from collections.abc import Iterator, Sequence
from typing import Self

import rich.console
import rich.progress


class Console(logging.Handler):
    """Shows the package's log and its progress while it is entered."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._console = rich.console.Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._bars = rich.progress.Progress(
            console=self._console, transient=True, disable=not self._console.is_terminal
        )
        self._logger = logging.getLogger("neurosem")

    def __enter__(self) -> Self:
        self._logger.addHandler(self)
        self._logger.setLevel(logging.INFO)
        self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bars.disable:
            self._bars.stop()
        self._logger.removeHandler(self)
        self._logger.setLevel(logging.NOTSET)

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(
            record.getMessage(), style="yellow" if record.levelno > logging.INFO else None
        )

    def progress[T](self, steps: Sequence[T], label: str, /) -> Iterator[T]:
        """Iterate under a bar that goes when it is full."""
        task = self._bars.add_task(label, total=len(steps))
        try:
            for step in steps:
                yield step
                self._bars.advance(task)
        finally:
            self._bars.remove_task(task)
