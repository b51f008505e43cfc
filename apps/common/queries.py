"""Look-ups on the path of every request."""

from typing import TypeVar

from django.db.models import Model, QuerySet

M = TypeVar("M", bound=Model)


def one_or_none(rows: QuerySet[M]) -> M | None:
    """For a filter that at most one row passes. `first` would copy the query twice, and sort."""
    return next(iter(rows), None)
