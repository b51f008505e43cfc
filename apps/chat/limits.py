"""Requests and tokens a minute for each key.

Each limit is a bucket that drains evenly in a minute. The buckets live in the database and change
in one statement, so the limits hold across processes. Tokens are reserved by estimate when a
request starts, and corrected when it ends.
"""

import math
import time
from dataclasses import dataclass
from typing import Self

from django.db import connection

from apps.accounts.actors import Actor
from apps.chat.models import Allowance
from apps.common.errors import ServiceError

# Clocks differ a little between machines, so time is never allowed to run backwards.
_MINUTES = "{greatest}(%(now)s - bucket.measured_at, 0) / 60"
_REQUESTS = f"{{greatest}}(bucket.requests - {_MINUTES} * %(request_limit)s, 0)"
_TOKENS = f"{{greatest}}(bucket.tokens - {_MINUTES} * %(token_limit)s, 0)"
_POUR = f"""
    INSERT INTO chat_allowance AS bucket (holder, organisation_id, requests, tokens, measured_at)
    VALUES (%(holder)s, %(organisation)s, %(requests)s, %(tokens)s, %(now)s)
    ON CONFLICT (holder) DO UPDATE SET
        requests = {_REQUESTS} + %(requests)s,
        tokens = {{greatest}}({_TOKENS} + %(tokens)s, 0),
        measured_at = {{greatest}}(bucket.measured_at, %(now)s)
    WHERE %(requests)s = 0 OR ({_REQUESTS} + 1 <= %(request_limit)s AND {_TOKENS} < %(token_limit)s)
    RETURNING requests, tokens
"""


class RateLimited(ServiceError):
    status = 429
    type = "rate_limit_error"
    code = "rate_limit_exceeded"


@dataclass(frozen=True)
class Limits:
    holder: str
    organisation_id: str
    requests: int
    tokens: int

    @classmethod
    def of(cls, actor: Actor) -> Self:
        """Members in the playground share the limits of one key."""
        owner = actor.organisation
        if key := actor.key:
            return cls(key.id, owner.id, key.request_limit, key.token_limit)
        return cls(owner.id, owner.id, owner.requests_per_minute, owner.tokens_per_minute)

    def reserve(self, tokens: int) -> dict[str, str]:
        """Count one request and its estimated tokens. Returns OpenAI's rate-limit headers."""
        if not (self.requests and self.tokens):
            raise RateLimited(
                "The operator has set this organisation's chat limit to zero.",
                headers={"x-should-retry": "false"},
            )
        if levels := self._pour(requests=1, tokens=tokens):
            return self._headers(*levels)
        raise self._refusal()

    def correct(self, tokens: int) -> None:
        """Add tokens that were not reserved, or with a negative number give some back."""
        self._pour(requests=0, tokens=tokens)

    def _pour(self, *, requests: int, tokens: int) -> tuple[float, float] | None:
        sql = _POUR.format(greatest="MAX" if connection.vendor == "sqlite" else "GREATEST")
        values: dict[str, str | float] = {
            "holder": self.holder,
            "organisation": self.organisation_id,
            "request_limit": self.requests,
            "token_limit": self.tokens,
            "requests": requests,
            "tokens": tokens,
            "now": time.time(),
        }
        with connection.cursor() as cursor:
            cursor.execute(sql, values)
            return cursor.fetchone()

    def _refusal(self) -> RateLimited:
        bucket = Allowance.objects.get(holder=self.holder)
        minutes = max(time.time() - bucket.measured_at, 0) / 60
        requests = max(bucket.requests - minutes * self.requests, 0)
        tokens = max(bucket.tokens - minutes * self.tokens, 0)
        wait, limit = max(
            (60 * ((requests + 1) / self.requests - 1), f"{self.requests} requests"),
            (60 * (tokens / self.tokens - 1), f"{self.tokens} tokens"),
        )
        seconds = max(math.ceil(wait), 1)
        return RateLimited(
            f"This key is limited to {limit} a minute. Try again in {seconds} s.",
            headers={"Retry-After": str(seconds), **self._headers(requests, tokens)},
        )

    def _headers(self, requests: float, tokens: float) -> dict[str, str]:
        headers = {}
        for name, level, limit in (
            ("requests", requests, self.requests),
            ("tokens", tokens, self.tokens),
        ):
            headers[f"x-ratelimit-limit-{name}"] = str(limit)
            headers[f"x-ratelimit-remaining-{name}"] = str(max(math.floor(limit - level), 0))
            headers[f"x-ratelimit-reset-{name}"] = f"{60 * level / limit:.3f}s"
        return headers
