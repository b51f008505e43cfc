"""Commands on the organisation: models, usage, keys, webhooks and the audit log."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Annotated

import typer

from sysvec.cli.output import AsJson, show, show_list, when
from sysvec.client import SysVec
from sysvec.keys import Scope

app = typer.Typer()
keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)
webhooks = typer.Typer(help="Add, list, test and delete webhooks.", no_args_is_help=True)
app.add_typer(keys, name="keys")
app.add_typer(webhooks, name="webhooks")


@app.command()
def models(as_json: AsJson = False) -> None:
    """List the base models."""
    show_list(
        SysVec().base_models.list(),
        {
            "ID": lambda model: model.id,
            "DEFAULT": lambda model: "yes" if model.default else None,
            "CONTEXT": lambda model: model.context_length,
            "LONGEST PROMPT": lambda model: model.max_prompt_tokens,
        },
        as_json,
        empty="The operator has not added a base model.",
    )


@app.command()
def usage(
    name: Annotated[str | None, typer.Argument(help="Only this vector's usage.")] = None,
    days: Annotated[int, typer.Option(min=1, max=366)] = 30,
    key: Annotated[str | None, typer.Option(help="Only this key's usage.")] = None,
    as_json: AsJson = False,
) -> None:
    """List usage by UTC day, key and vector."""
    today = datetime.now(UTC).date()
    show_list(
        SysVec().usage.list(start=today - timedelta(days - 1), end=today, vector=name, key=key),
        {
            "DAY": lambda row: row.day,
            "KEY": lambda row: row.key_id,
            "VECTOR": lambda row: row.vector,
            "REQUESTS": lambda row: row.requests,
            "TOKENS IN": lambda row: row.prompt_tokens,
            "TOKENS OUT": lambda row: row.completion_tokens,
            "TRAINING SECONDS": lambda row: round(row.worker_seconds),
        },
        as_json,
        empty="No usage in this period.",
    )


@app.command("audit-log")
def audit_log(limit: Annotated[int, typer.Option(min=1)] = 50, as_json: AsJson = False) -> None:
    """List the newest changes, and reads of prompts."""
    show_list(
        islice(SysVec().organisation.audit_log(), limit),
        {
            "TIME": lambda entry: when(entry.created_at),
            "ACTOR": lambda entry: entry.actor,
            "ACTION": lambda entry: entry.action,
            "TARGET": lambda entry: entry.target,
        },
        as_json,
        empty="The log is empty.",
    )


@keys.command("create")
def create_key(
    scope: Annotated[Scope, typer.Option(help="An application needs only chat.")] = "chat",
    name: str | None = None,
    vector: Annotated[list[str] | None, typer.Option(help="Only this vector. Repeatable.")] = None,
    days: Annotated[int | None, typer.Option(min=1, max=36500, help="Until it expires.")] = None,
    requests_per_minute: int | None = None,
    tokens_per_minute: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Print a new key. It is shown only this once."""
    key = SysVec().keys.create(
        scope,
        name=name,
        vectors=vector or None,
        expires_at=days and int((datetime.now(UTC) + timedelta(days)).timestamp()),
        requests_per_minute=requests_per_minute,
        tokens_per_minute=tokens_per_minute,
    )
    show(key, key.secret, as_json)


@keys.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys."""
    show_list(
        SysVec().keys.list(),
        {
            "ID": lambda key: key.id,
            "NAME": lambda key: key.name,
            "HINT": lambda key: key.hint,
            "SCOPE": lambda key: key.scope,
            "STATUS": lambda key: key.status,
            "VECTORS": lambda key: ",".join(key.vectors or ["all"]),
            "LAST USED": lambda key: when(key.last_used_at),
        },
        as_json,
        empty="No keys.",
    )


@keys.command()
def revoke(key_id: str, as_json: AsJson = False) -> None:
    """Revoke a key at once."""
    show(SysVec().keys.revoke(key_id), f"Revoked {key_id}.", as_json)


@webhooks.command("create")
def create_webhook(
    url: str,
    event: Annotated[list[str] | None, typer.Option(help="Only this event. Repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add a webhook, and print the secret that its deliveries are signed with."""
    webhook = SysVec().webhooks.create(url, events=event or None)
    show(webhook, webhook.secret, as_json)


@webhooks.command("list")
def list_webhooks(as_json: AsJson = False) -> None:
    """List the webhooks."""
    show_list(
        SysVec().webhooks.list(),
        {
            "ID": lambda webhook: webhook.id,
            "URL": lambda webhook: webhook.url,
            "EVENTS": lambda webhook: ",".join(webhook.events or ["all"]),
        },
        as_json,
        empty="No webhooks.",
    )


@webhooks.command()
def test(webhook_id: str, as_json: AsJson = False) -> None:
    """Send a test event."""
    delivery = SysVec().webhooks.test(webhook_id)
    show(delivery, f"Queued {delivery.id}.", as_json)


@webhooks.command("delete")
def delete_webhook(webhook_id: str, as_json: AsJson = False) -> None:
    """Delete a webhook."""
    SysVec().webhooks.delete(webhook_id)
    show({"id": webhook_id, "deleted": True}, f"Deleted {webhook_id}.", as_json)
