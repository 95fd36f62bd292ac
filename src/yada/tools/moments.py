"""When a toolset was made. An evaluation must tell the application's from those that a sandbox builds."""

import inspect
import itertools
from dataclasses import dataclass

_serials = itertools.count()


@dataclass(frozen=True, slots=True)
class Moment:
    serial: int
    module: str | None
    """The innermost one whose top level was running. A new thread has none."""

    @classmethod
    def now(cls) -> "Moment":
        frame = inspect.currentframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        return cls(next(_serials), frame.f_code.co_filename if frame else None)

    def follows(self, start: "Moment") -> bool:
        """An import that merely happens after `start` does not count: what it makes is the module's."""
        return self.serial > start.serial and self.module in (start.module, None)
