from datetime import timedelta

from django.http import HttpResponse
from django.utils import timezone

from apps.chat import usage
from apps.common.inputs import parse
from apps.dashboard.charts import column_chart
from apps.dashboard.views.base import PAGE_SIZE, MemberRequest, Page, key_names, member_view, show

_PERIODS = {"7": 7, "30": 30, "90": 90}
_MEASURES = ("requests", "prompt_tokens", "completion_tokens", "worker_seconds")


@member_view("GET")
def index(request: MemberRequest) -> HttpResponse:
    actor, query = request.actor, request.GET
    days = _PERIODS.get(query.get("days", ""), usage.DEFAULT_DAYS)
    start = timezone.localdate() - timedelta(days=days - 1)
    filters = parse(
        usage.UsageFilter, {"start": start, "vector": query.get("vector"), "key": query.get("key")}
    )
    totals = {
        f"{total.day.day} {total.day:%b}": total
        for total in usage.daily_totals(actor=actor, filters=filters)
    }
    rows, has_more = usage.list_usage(
        actor=actor, filters=filters, after=query.get("after"), limit=PAGE_SIZE
    )
    names = key_names(actor, (row.key_id for row in rows))
    named_rows = [(row, names.get(row.key_id, "Dashboard")) for row in rows]
    tokens = {day: total.prompt_tokens + total.completion_tokens for day, total in totals.items()}
    seconds = {day: total.worker_seconds for day, total in totals.items()}
    return show(
        request,
        "organisation/usage",
        periods=_PERIODS.values(),
        days=days,
        filters=filters,
        total={name: sum(getattr(day, name) for day in totals.values()) for name in _MEASURES},
        charts={"Tokens": column_chart(tokens), "Training, in seconds": column_chart(seconds)},
        page=Page(named_rows, rows[-1].id if has_more else None),
    )
