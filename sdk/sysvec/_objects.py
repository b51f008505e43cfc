"""The bases of resources and of the objects that the service returns."""

from typing import TYPE_CHECKING, Any, Generic
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict

from sysvec._modes import Bound, Mode, call, iteration

if TYPE_CHECKING:
    from sysvec._session import Session


class Resource(Bound[Mode]):
    def __init__(self, session: "Session") -> None:
        self._session = session


class Data(BaseModel):
    """Fields that a newer service adds are kept. Validators are built on first use."""

    model_config = ConfigDict(extra="allow", defer_build=True, ignored_types=(call, iteration))


class Object(Data, Bound[Mode], Generic[Mode]):
    """Data with calls of its own, made through the session that fetched it."""

    _session: "Session"

    def model_post_init(self, context: Any) -> None:
        self._session = context


class Notice(Data):
    code: str
    message: str


def route(*segments: str | int) -> str:
    """A path below /v1 in which each segment stays one segment, whatever it holds."""
    escaped = (quote(str(segment), safe="") for segment in segments)
    return "/v1/" + "/".join(
        segment.replace(".", "%2E") if segment in (".", "..") else segment for segment in escaped
    )


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
