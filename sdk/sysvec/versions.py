"""A vector's versions, and which of them serve."""

from collections.abc import AsyncGenerator
from typing import Literal

from pydantic import Field

from sysvec._modes import Mode, call, iteration
from sysvec._objects import Data, Resource, route
from sysvec.reports import HoldReason, Report
from sysvec.vectors import Prompt


class Version(Data):
    vector: str
    number: int
    status: Literal["live", "ready", "held"]
    released: bool  # open to chat keys
    hold_reasons: list[HoldReason]
    needs_override: bool
    labels: list[str]
    base_model: str
    base_model_revision: str
    method: str
    effort: str
    refit: bool
    artifact_digest: str
    created_at: int
    report: Report = Field(repr=False)  # it quotes the prompt

    @property
    def model(self) -> str:
        """The `model` that chats with exactly this version."""
        return f"{self.vector}@{self.number}"


class Label(Data):
    vector: str
    name: str
    version: int


class Versions(Resource[Mode]):
    """`override` releases a version that may leak, and is logged."""

    @call
    async def get(self, name: str, number: int) -> Version:
        return await self._session.fetch(Version, "GET", _route(name, number))

    @iteration
    def list(self, name: str) -> AsyncGenerator[Version, None]:
        """Newest first."""
        return self._session.pages(Version, _route(name), cursor="number")

    @call
    async def prompt(self, name: str, number: int) -> Prompt:
        """What it was trained on. The read is logged."""
        return await self._session.fetch(Prompt, "GET", _route(name, number, "prompt"))

    @call
    async def artifact(self, name: str, number: int) -> bytes:
        """Its safetensors file. The read is logged."""
        return (await self._session.request("GET", _route(name, number, "artifact"))).content

    @call
    async def promote(self, name: str, number: int, *, override: bool = False) -> Version:
        """Make it the live version."""
        path = _route(name, number, "promote")
        return await self._session.change(Version, "POST", path, {"override": override})

    @call
    async def rollback(self, name: str, *, override: bool = False) -> Version:
        """Make live again the version that the live one replaced."""
        path = route("vectors", name, "rollback")
        return await self._session.change(Version, "POST", path, {"override": override})

    @call
    async def label(self, name: str, number: int, label: str, *, override: bool = False) -> Label:
        """Point `name@label` at it, which opens it to chat keys."""
        body = {"version": number, "override": override}
        return await self._session.change(
            Label, "PUT", route("vectors", name, "labels", label), body
        )

    @call
    async def remove_label(self, name: str, label: str) -> None:
        await self._session.write("DELETE", route("vectors", name, "labels", label))


def _route(name: str, *below: str | int) -> str:
    return route("vectors", name, "versions", *below)
