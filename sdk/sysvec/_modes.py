"""One implementation for the blocking client and the async one.

Every call is written once, as a coroutine over a `Session`. A blocking session never suspends,
so its coroutines are run to their end in one step, with no event loop.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import update_wrapper, wraps
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

if TYPE_CHECKING:
    from sysvec._session import Session

P = ParamSpec("P")
T = TypeVar("T")


class Sync:
    """Marks, for type checkers, an object whose calls block."""


class Async:
    """Marks, for type checkers, an object whose calls are awaited."""


Mode = TypeVar("Mode")


class Bound(Generic[Mode]):
    """Something that makes calls."""

    _session: "Session"


class _Method:
    def __init__(self, asynchronous: Callable[..., Any], blocking: Callable[..., Any]) -> None:
        self._asynchronous, self._blocking = asynchronous, wraps(asynchronous)(blocking)
        update_wrapper(self, asynchronous)  # type: ignore[arg-type]

    def _bind(self, owner: Bound[Any] | None) -> Any:
        if owner is None:
            return self._asynchronous
        return MethodType(self._blocking if owner._session.blocks else self._asynchronous, owner)


class call(_Method, Generic[P, T]):
    """Decorates a coroutine method, which then blocks on a blocking client."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        super().__init__(method, lambda *args, **kwargs: _finish(method(*args, **kwargs)))

    @overload
    def __get__(self, owner: Bound[Sync], cls: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, owner: Bound[Async], cls: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, owner: Any, cls: type) -> Any:
        return self._bind(owner)


class iteration(_Method, Generic[P, T]):
    """Decorates a method that gives an async generator, a plain one on a blocking client."""

    def __init__(self, method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]]) -> None:
        super().__init__(method, lambda *args, **kwargs: _iterate(method(*args, **kwargs)))

    @overload
    def __get__(self, owner: Bound[Sync], cls: type) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, owner: Bound[Async], cls: type) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, owner: Any, cls: type) -> Any:
        return self._bind(owner)


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("A blocking call tried to suspend.")


def _iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield _finish(items.__anext__())
    except StopAsyncIteration:
        return
    finally:
        _finish(items.aclose())
