"""Lists in OpenAI's shape: `{data, has_more}`, paged by `after`."""

from typing import Annotated, Generic, Literal, Self, TypeVar

from django.db.models import Model, QuerySet
from pydantic import BaseModel, Field

from apps.common.ids import ID_PATTERN

ItemT = TypeVar("ItemT")
RowT = TypeVar("RowT", bound=Model)


class PageQuery(BaseModel):
    limit: int = Field(20, ge=1, le=100)
    after: Annotated[str, Field(pattern=f"^{ID_PATTERN}$")] | None = Field(
        None, description="The id of the last item of the page before."
    )


class NumberedPageQuery(BaseModel):
    limit: int = Field(20, ge=1, le=100)
    after: Annotated[int, Field(ge=0, lt=2**63)] | None = Field(
        None, description="The number, step or numeric id of the last item of the page before."
    )


def paginate(rows: QuerySet[RowT], query: PageQuery | NumberedPageQuery) -> tuple[list[RowT], bool]:
    """One page of `rows`, which are ordered by one unique field, and whether more follow."""
    (order,) = map(str, rows.query.order_by)
    if query.after is not None:
        lookup = f"{order[1:]}__lt" if order.startswith("-") else f"{order}__gt"
        rows = rows.filter(**{lookup: query.after})
    page = list(rows[: query.limit + 1])
    return page[: query.limit], len(page) > query.limit


class Page(BaseModel, Generic[ItemT], json_schema_serialization_defaults_required=True):
    """Subclass it to give the list a name in the schema."""

    object: Literal["list"] = "list"
    data: list[ItemT]
    has_more: bool

    @classmethod
    def of(cls, rows: QuerySet, query: PageQuery | NumberedPageQuery) -> Self:
        page, has_more = paginate(rows, query)
        return cls.model_validate({"data": page, "has_more": has_more})
