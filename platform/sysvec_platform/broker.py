"""The embedded broker: kombu's filesystem transport, with messages that appear whole."""

import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps


class Channel(filesystem.Channel):
    supports_fanout = False

    def __init__(self, connection: Any, **options: Any) -> None:
        super().__init__(connection, **options)
        folder = Path(self.transport_options["folder"])
        folder.mkdir(exist_ok=True)
        self.data_folder_in = folder

    def _put(self, queue: str, message: object, **options: Any) -> None:  # type: ignore[override]
        # kombu writes in place, so a quick reader can take a file that is still empty.
        partial = self.data_folder_in / uuid.uuid4().hex
        partial.write_text(dumps(message))
        partial.rename(partial.with_name(f"{time.time_ns()}_{partial.name}.{queue}.msg"))


class Transport(filesystem.Transport):
    Channel = Channel
