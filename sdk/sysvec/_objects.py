"""The bases of resources and of the objects that the service returns."""

from typing import TYPE_CHECKING, Any, Generic
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict

from sysvec._modes import Bound, Mode, call, iteration
from sysvec.errors import SysVecError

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
    """A path below /v1. Servers decode an escaped slash, so a name that holds one is refused."""
    for text in map(str, segments):
        if text in ("", ".", "..") or "/" in text or not text.isprintable():
            raise SysVecError(f"{text!r} is not a valid name or id.")
    return "/v1/" + "/".join(quote(str(segment), safe="") for segment in segments)


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
