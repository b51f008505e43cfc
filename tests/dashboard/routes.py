"""The dashboard's route table, and an organisation with something for every route to find."""

from dataclasses import dataclass

from django.test import Client
from django.urls import reverse

from apps.accounts.actors import Actor
from apps.accounts.members import NewInvitation, invite
from apps.chat import usage
from apps.dashboard.urls import within_organisation
from apps.webhooks import services as webhooks
from apps.workflows.release import set_label
from tests.support.tenants import finish, make_report

# In the prompt and in every part of the report that may quote it.
MARKER = "Zanzibar-4417"
MARKUP = '<img src=x id="planted">'
PROMPT = f"You are Spoke. {MARKUP} Returns are taken for 45 days. The code is {MARKER}."


def signed_in(user):
    client = Client()
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    return client


def full_report(text=f"{MARKER} {MARKUP}", **options):
    report = make_report(withheld=[text], **options).model_dump()
    answers = dict.fromkeys(("text_prompt", "vector", "no_prompt"), text)
    asked = {"question": text, "answer": text}
    report["fidelity"] |= {
        "samples": [{"question": text, "answers": answers}],
        "facts": [asked | {"statement": text, "value": text, "status": "lost"}],
        "checks": [asked | {"must_contain": text, "must_not_contain": text, "passed": False}],
        "utility": dict.fromkeys(answers, 7.5),
    }
    report["leaks"]["attacks"][0]["worst"] = report["fidelity"]["samples"][0]
    change = dict.fromkeys(("old", "new", "question", "before", "after"), text)
    return type(make_report()).model_validate(report | {"changes": [change | {"stale": True}]})


def furnish(tenant, name="shop"):
    """Add one of everything, and return the values for the routes' parameters."""
    actor = Actor.system(tenant.organisation)
    finish(tenant.create(name, PROMPT, secrets=[MARKER]), report=full_report())
    job = tenant.edit(name, system_prompt=PROMPT.replace("45", "60"))
    finish(job, report=full_report())
    set_label(actor=actor, name=name, label="staging", number=2)
    endpoint = webhooks.create_endpoint(
        actor=actor, data=webhooks.NewEndpoint(url=f"https://example.com/{name}")
    )
    invitation, _ = invite(actor=actor, data=NewInvitation(email=f"{name}@x.test", role="viewer"))
    tenant.new_key("chat", name=MARKUP)
    usage.record(actor=tenant.actor, vector_name=name, prompt_tokens=10, completion_tokens=20)
    return {
        "org": tenant.organisation.id,
        "name": name,
        "number": 2,
        "label": "staging",
        "job_id": job.id,
        "key_id": tenant.actor.key.id,
        "webhook_id": endpoint.id,
        "delivery_id": webhooks.send_test(actor=actor, webhook_id=endpoint.id).id,
        "membership_id": tenant.member("viewer", f"{name}@{tenant.organisation}.test").id,
        "invitation_id": invitation.id,
    }


@dataclass(frozen=True)
class Route:
    name: str
    parameters: tuple[str, ...]
    methods: tuple[str, ...]

    def url(self, values):
        wanted = {name: values[name] for name in ("org", *self.parameters)}
        return reverse(f"dashboard:{self.name}", kwargs=wanted)

    def call(self, client, method, values):
        """A POST carries valid fields for every form, so that only permission can refuse it."""
        if method == "GET":
            return client.get(self.url(values))
        if self.name == "chat":
            body = {"model": values["name"], "messages": [{"role": "user", "content": "Hi"}]}
            return client.post(f"{self.url(values)}?side=text_prompt", body, "application/json")
        fields = {"name": "new", "scope": "manage", "email": "new@x.test", "role": "owner"}
        fields |= {"url": "https://example.com/new", "label": "new", "confirmation": values["name"]}
        return client.post(self.url(values), fields)


ROUTES = [
    Route(route.name, tuple(route.pattern.converters), route.callback.methods)
    for route in within_organisation
]
CALLS = [(route, method) for route in ROUTES for method in route.methods]
PAGES = [route for route in ROUTES if "GET" in route.methods]
