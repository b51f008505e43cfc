from datetime import UTC, datetime
from typing import Any

from django import template
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.timesince import timesince, timeuntil

from apps.dashboard import charts
from gpu_worker.protocol.report import Attack, SideBySide

register = template.Library()
register.filter("compact", charts.compact)

_SIDES = {"text_prompt": "Text prompt", "vector": "Vector", "no_prompt": "No prompt"}


@register.simple_tag
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>',
        static("dashboard/icons.svg"),
        name,
    )


@register.inclusion_tag("dashboard/parts/nav_link.html", takes_context=True)
def nav_link(context: template.Context, route: str, symbol: str, label: str) -> dict[str, Any]:
    url = reverse(f"dashboard:{route}", args=[context["org"]])
    current = context["request"].path.startswith(url)
    return {"url": url, "current": current, "symbol": symbol, "label": label}


@register.simple_tag(takes_context=True)
def tab(context: template.Context, label: str, route: str, *parts: object) -> str:
    url = reverse(f"dashboard:{route}", args=[context["org"], *parts])
    if context["request"].path == url:
        return format_html('<a href="{}" aria-current="page">{}</a>', url, label)
    return format_html('<a href="{}">{}</a>', url, label)


@register.filter
def model_name(model_id: str) -> str:
    return model_id.rstrip("/").rpartition("/")[2]


@register.filter
def listed(value: object) -> object:
    return ", ".join(map(str, value)) if isinstance(value, list) else value


@register.filter
def from_unix(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@register.filter
def badge(status: str) -> str:
    return format_html('<span class="badge {}">{}</span>', status, title(status))


@register.filter("words")
def title(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


@register.filter
def percent(share: object) -> str:
    return f"{round(share * 100)}%" if isinstance(share, int | float) else "–"


@register.filter
def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    if minutes:
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    return f"{rest} s"


@register.filter
def when(moment: datetime | None) -> str:
    if moment is None:
        return "Never"
    seconds_ago = (timezone.now() - moment).total_seconds()
    if seconds_ago >= 60:
        text = f"{timesince(moment, depth=1)} ago"
    elif seconds_ago <= -60:
        text = f"in {timeuntil(moment, depth=1)}"
    else:
        text = "just now" if seconds_ago >= 0 else "in a moment"
    exact = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, text)


@register.filter
def sides(values: SideBySide[Any]) -> list[tuple[str, str, Any]]:
    """The class name, label and value of the text prompt, the vector and no prompt."""
    return [(name, label, getattr(values, name)) for name, label in _SIDES.items()]


@register.inclusion_tag("dashboard/report/bars.html")
def leak_bars(attack: Attack, measure: str, attacks: list[Attack]) -> dict[str, Any]:
    """One attack's three bars, on a scale that all the attacks share."""

    def values(of: Attack) -> list[float]:
        return [getattr(leakage, measure) for _, _, leakage in sides(of.leakage)]

    top = max(1, *(value for other in attacks for value in values(other)))
    bars = [
        (name, label, f"{100 * max(value, 0) / top:.1f}%", value)
        for (name, label), value in zip(_SIDES.items(), values(attack), strict=True)
    ]
    return {"bars": bars, "decimals": 2 if measure == "similarity" else 0}
