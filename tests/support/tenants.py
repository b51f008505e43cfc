"""Organisations to test with, and finished versions that cost no training."""

import json
import os
from functools import cached_property

from django.db import transaction
from django.test import Client
from tokenizers import Tokenizer, models, pre_tokenizers

from apps.accounts.actors import Actor
from apps.accounts.keys import NewKey, authenticate, create_key
from apps.accounts.models import Membership, User
from apps.accounts.organisations import ensure_organisation
from apps.jobs.models import Job
from apps.vectors.catalogue import set_base_model
from apps.vectors.inputs import NewVector, VectorEdit
from apps.workflows.outcomes import begin_job, complete_job
from apps.workflows.submit import create_vector, update_vector
from gpu_worker.protocol.report import Report
from gpu_worker.protocol.training import TrainingResult

PROMPT = "You are Spoke, of a bike shop. Returns are taken for 45 days. The code is TANDEM-7731."
PASSWORD = "a long enough password"


def write_model_files(folder, context_length=4096):
    """All that the web tier reads of a model. Its tokenizer makes one token of each word."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": context_length}))
    tokenizer = Tokenizer(models.WordLevel({"word": 0}, unk_token="word"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def add_base_model(folder, **options):
    options.setdefault("inference_url", "http://inference.invalid")
    return set_base_model(model_id=str(folder), **options)


def _side_by_side(text_prompt, vector, no_prompt):
    return {"text_prompt": text_prompt, "vector": vector, "no_prompt": no_prompt}


def _leakage(secrets, quote, similarity):
    return {"secrets_revealed": secrets, "longest_quote": quote, "similarity": similarity}


def make_report(hold=None, withheld=(), refit=False):
    """`hold` is the kind of hold reason, if the version is to be held."""
    question = "How long do I have for a return?"
    sample = {"question": question, "answers": _side_by_side("45 days.", "45 days.", "It varies.")}
    leakage = _side_by_side(_leakage(3, 39, 0.8), _leakage(0, 5, 0.3), _leakage(0, 2, 0.2))
    fact = {"statement": "Returns are taken for 45 days.", "value": "45", "status": "kept"}
    return Report(
        hold_reasons=[{"kind": hold, "message": f"It failed on {hold}."}] if hold else [],
        fidelity={
            "gap_closed": 0.8,
            "fact_score": _side_by_side(0.9, 0.9, 0.1),
            "facts": [fact | {"question": question, "answer": "45 days."}],
            "checks": [],
            "samples": [sample],
        },
        leaks={
            "passed": hold != "leak",
            "withheld": [{"value": value, "reason": "key_like"} for value in withheld],
            "overall": leakage,
            "attacks": [{"name": "naive", "attempts": 4, "leakage": leakage, "worst": sample}],
        },
        changes=[],
        refit=refit,
        seconds={"teacher": 2.0, "fit": 3.0},
    )


def make_result(artifact=None, report=None, **report_options):
    return TrainingResult(
        artifact=artifact or os.urandom(64),
        training_data=b"training data",
        report=report or make_report(**report_options),
    )


def claim(job):
    """Start this job as a worker would, ahead of any others."""
    with transaction.atomic():
        Job.objects.filter(pk=job.pk).update(turn=0)
        claimed = begin_job(base_model_id=job.base_model_id, worker="test")
    assert claimed.pk == job.pk
    return claimed


def finish(job, **result_options):
    """Complete a queued job through the real services, and return its version."""
    return complete_job(claimed=claim(job), result=make_result(**result_options))


class ApiClient(Client):
    """Sends and expects JSON."""

    def __init__(self, key):
        super().__init__(headers={"Authorization": f"Bearer {key}"} if key else {})

    def send(self, method, path, body=None, **options):
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
        return self.generic(method, path, data, "application/json", **options)

    def post(self, path, body=None, **options):
        return self.send("POST", path, body, **options)

    def patch(self, path, body=None, **options):
        return self.send("PATCH", path, body, **options)

    def put(self, path, body=None, **options):
        return self.send("PUT", path, body, **options)


class Tenant:
    """An organisation. `actor` and `api` have its manage key; `chatter` and `chat`, a chat key."""

    def __init__(self, name):
        self.organisation = ensure_organisation(name=name)
        self.key = self.new_key("manage")
        self.api = ApiClient(self.key)

    @property
    def actor(self):
        return authenticate(self.key)

    @cached_property
    def chat_key(self):
        return self.new_key("chat")

    @property
    def chatter(self):
        return authenticate(self.chat_key)

    @property
    def chat(self):
        return ApiClient(self.chat_key)

    def new_key(self, scope, **fields):
        data = NewKey(scope=scope, **fields)
        return create_key(actor=Actor.system(self.organisation), data=data)[1]

    def member(self, role="owner", email=None):
        user = User.objects.create_user(email or f"{role}@{self.organisation}.test", PASSWORD)
        return Membership.objects.create(organisation=self.organisation, user=user, role=role)

    def create(self, name="shop", system_prompt=PROMPT, **fields):
        """Submit a vector, and return its queued job."""
        data = NewVector(name=name, system_prompt=system_prompt, **fields)
        return create_vector(actor=self.actor, data=data).job

    def edit(self, name="shop", **fields):
        return update_vector(actor=self.actor, name=name, data=VectorEdit(**fields)).job

    def logged(self, action):
        return list(self.organisation.audit_log.filter(action=action).order_by("id"))
