from datetime import date

from django.urls import path
from pydantic import BaseModel, Field

from apps.api.base import ApiView, operation
from apps.api.paging import Page
from apps.chat.usage import UsageFilter, daily_totals, list_usage
from apps.common.inputs import Line


class DayUsage(BaseModel, from_attributes=True):
    day: date
    requests: int
    prompt_tokens: int
    completion_tokens: int
    worker_seconds: float = Field(description="Time spent training.")


class Usage(DayUsage):
    id: str
    key_id: str = Field(description="Empty for what was done in the dashboard.")
    vector: str = Field(description="A vector's name, or a base model's id for unsteered chat.")


class UsagePage(Page[Usage]):
    pass


class DayUsagePage(Page[DayUsage]):
    pass


class UsageQuery(UsageFilter):
    limit: int = Field(100, ge=1, le=100)
    after: Line | None = Field(None, description="The id of the last item of the page before.")


class UsageList(ApiView):
    @operation("List usage by day, key and vector", query=UsageQuery, responses={200: UsagePage})
    def get(self, query: UsageQuery) -> UsagePage:
        rows, has_more = list_usage(
            actor=self.actor, filters=query, after=query.after, limit=query.limit
        )
        return UsagePage(data=[Usage.model_validate(row) for row in rows], has_more=has_more)


class DailyUsage(ApiView):
    @operation("Total the usage of each day", query=UsageFilter, responses={200: DayUsagePage})
    def get(self, query: UsageFilter) -> DayUsagePage:
        totals = daily_totals(actor=self.actor, filters=query)
        return DayUsagePage(data=[DayUsage.model_validate(day) for day in totals], has_more=False)


urlpatterns = [
    path("v1/usage", UsageList.as_view()),
    path("v1/usage/daily", DailyUsage.as_view()),
]
