"""Usage by key, vector and UTC day: chat's tokens, and training's worker seconds."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby
from typing import Any, Self

from django.db import connection
from django.db.models import BigIntegerField, FloatField, Q, QuerySet, Sum, Value
from django.db.models.functions import Cast
from django.utils import timezone
from pydantic import BaseModel, Field, model_validator

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.chat.models import KeyUsage, Usage
from apps.common.errors import Invalid
from apps.common.inputs import Line
from apps.jobs.models import WorkerTime

DEFAULT_DAYS = 30
MAX_DAYS = 366

_COUNTS = ("requests", "prompt_tokens", "completion_tokens")


class UsageFilter(BaseModel):
    start: date | None = Field(
        None, description="The first UTC day. Default: 29 days before `end`."
    )
    end: date = Field(default_factory=timezone.localdate, description="The last. Default: today.")
    vector: Line | None = Field(None, description="A vector's name or a base model's id.")
    key: Line | None = Field(None, description="A key's id.")

    @property
    def first_day(self) -> date:
        return self.start or date.fromordinal(max(self.end.toordinal() - DEFAULT_DAYS + 1, 1))

    @model_validator(mode="after")
    def _is_a_period(self) -> Self:
        if not 0 <= (self.end - self.first_day).days < MAX_DAYS:
            raise Invalid(f"start: give one of the {MAX_DAYS} days up to `end`.", param="start")
        return self


@dataclass(frozen=True)
class DayTotal:
    day: date
    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    worker_seconds: float = 0.0


@dataclass(frozen=True)
class UsageRow:
    day: date
    key_id: str
    vector: str
    requests: int
    prompt_tokens: int
    completion_tokens: int
    worker_seconds: float

    @property
    def id(self) -> str:
        return f"{self.day}:{self.key_id}:{self.vector}"


def record(*, actor: Actor, vector_name: str, prompt_tokens: int, completion_tokens: int) -> None:
    """Count one request."""
    place = {
        "organisation_id": actor.organisation.id,
        "day": timezone.localdate().isoformat(),
        "key_id": actor.key.id if actor.key else "",
    }
    counts = (1, prompt_tokens, completion_tokens)
    _add(Usage._meta.db_table, {**place, "vector_name": vector_name}, counts)
    _add(KeyUsage._meta.db_table, place, counts)


def _add(table: str, place: dict[str, str], counts: tuple[int, int, int]) -> None:
    # The ORM's upsert can replace a value, but not add to it.
    values: list[str | int] = [*place.values(), *counts]
    additions = ", ".join(f"{name} = {table}.{name} + excluded.{name}" for name in _COUNTS)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({', '.join([*place, *_COUNTS])})"
            f" VALUES ({', '.join(['%s'] * len(values))})"
            f" ON CONFLICT ({', '.join(place)}) DO UPDATE SET {additions}",
            values,
        )


def list_usage(
    *, actor: Actor, filters: UsageFilter, after: str | None = None, limit: int
) -> tuple[list[UsageRow], bool]:
    """A page of rows, newest day first, and whether more follow. `after` is a row's id."""
    wanted = _wanted(actor, filters) & _after(after)
    place = ("day", "key_id", "vector_name")
    no_count, no_time = Cast(Value(0), BigIntegerField()), Cast(Value(0), FloatField())
    order = [f"-{name}" for name in place]

    def first(rows: QuerySet[Any]) -> QuerySet[Any]:
        # Postgres would sort the whole period if only the union had a limit.
        return rows.filter(pk__in=rows.filter(wanted).order_by(*order).values("pk")[: limit + 1])

    chat = first(Usage.objects.all()).annotate(seconds=no_time)
    training = first(WorkerTime.objects.all()).annotate(**dict.fromkeys(_COUNTS, no_count))
    columns = (*place, *_COUNTS, "seconds")
    both = chat.values_list(*columns).union(training.values_list(*columns), all=True)
    halves = both.order_by(*order)  # a row has at most one half in each table
    rows = [
        UsageRow(*at, *map(sum, zip(*(half[len(place) :] for half in pair), strict=True)))
        for at, pair in groupby(halves, key=lambda half: half[: len(place)])
    ]
    return rows[:limit], len(rows) > limit


def daily_totals(*, actor: Actor, filters: UsageFilter) -> list[DayTotal]:
    """One total for every day of the period, oldest first."""
    wanted = _wanted(actor, filters)
    by_vector = filters.vector is not None or actor.vector_names is not None
    chat = _sums((Usage if by_vector else KeyUsage).objects.filter(wanted), _COUNTS)
    training = _sums(WorkerTime.objects.filter(wanted), ("seconds",))
    count = (filters.end - filters.first_day).days + 1
    days = (filters.first_day + timedelta(days=offset) for offset in range(count))
    return [DayTotal(day, *chat.get(day, (0, 0, 0)), *training.get(day, ())) for day in days]


def _sums(rows: QuerySet[Any], names: tuple[str, ...]) -> dict[date, list[Any]]:
    by_day = rows.values_list("day").annotate(*(Sum(name) for name in names))
    return {day: sums for day, *sums in by_day}


def _wanted(actor: Actor, filters: UsageFilter) -> Q:
    actor.require(Role.VIEWER)
    wanted = Q(organisation=actor.organisation, day__range=(filters.first_day, filters.end))
    if actor.vector_names is not None:
        wanted &= Q(vector_name__in=actor.vector_names)
    if filters.vector is not None:
        wanted &= Q(vector_name=filters.vector)
    if filters.key is not None:
        wanted &= Q(key_id=filters.key)
    return wanted


def _after(row_id: str | None) -> Q:
    if row_id is None:
        return Q()
    try:
        text, key_id, vector = row_id.split(":", 2)
        day = date.fromisoformat(text)
    except ValueError:
        raise Invalid("after: give the id of a usage row.", param="after") from None
    later_that_day = Q(key_id__lt=key_id) | Q(key_id=key_id, vector_name__lt=vector)
    return Q(day__lte=day) & (Q(day__lt=day) | later_that_day)
