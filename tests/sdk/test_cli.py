import io
import json
import sys
from collections import namedtuple
from pathlib import Path

import pytest

from apps.jobs.models import Job
from apps.workflows.submit import cancel_job
from sysvec.cli import main
from tests.support.tenants import PROMPT, finish, make_report

Result = namedtuple("Result", "code out err")


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("prompt.txt").write_text(PROMPT)

    def run(command, stdin=""):
        monkeypatch.setattr(sys, "argv", ["sysvec", *command.split()])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main()
        return Result(end.value.code, *capsys.readouterr())

    return run


def test_push_creates_then_does_nothing_then_refits(run, sdk, trainer):
    assert run("push shop prompt.txt --effort quick")[:2] == (0, "shop@1 is live.\n")
    Path("prompt.txt").write_bytes(f"\r\n{PROMPT}\r\n".encode("utf-8-sig"))
    assert run("push shop prompt.txt") == (0, "shop@1 is live.\n", "shop is unchanged.\n")
    assert run("push shop -", stdin="Be brief.")[:2] == (0, "shop@2 is live.\n")
    assert [(job.kind, job.effort) for job in sdk.jobs.list()] == [
        ("refit", "quick"),
        ("train", "quick"),
    ]


def test_push_exits_3_for_as_long_as_the_version_is_held(run, sdk, trainer):
    trainer.hold = "leak"
    held = run("push shop prompt.txt")
    assert held.code == 3
    assert "It failed on leak." in held.out
    assert "sysvec promote shop 1 --override" in held.out

    again = run("push shop prompt.txt --json")
    assert (again.code, json.loads(again.out)["version"]["status"]) == (3, "held")
    assert "45 days" not in again.out

    assert run("promote shop 1").code == 1
    assert run("promote shop 1 --override").code == 0
    assert run("push shop prompt.txt").code == 0


def test_push_exits_1_if_the_job_does_not_succeed(run, sdk, acme, pauses):
    pauses.meanwhile = lambda: cancel_job(actor=acme.actor, job_id=Job.objects.get().id)
    failed = run("push shop prompt.txt --json")
    assert (failed.code, json.loads(failed.out)["job"]["status"]) == (1, "cancelled")
    assert "Cancelled on request." in failed.err


def test_push_sends_its_files_and_options(run, sdk, trainer):
    Path("questions.csv").write_bytes("Question\r\n\r\nHi, there\r\n".encode("utf-8-sig"))
    Path("checks.jsonl").write_text('{"question": "Returns?", "must_contain": "45"}')
    options = "--questions questions.csv --checks checks.jsonl --secret TANDEM-7731 --no-promote"
    pushed = run(f"push shop prompt.txt {options}")
    assert (pushed.code, "ready, but not live" in pushed.out) == (0, True)
    sent = sdk.vectors.prompt("shop")
    assert (sent.questions, sent.secrets) == (["Hi, there"], ["TANDEM-7731"])
    assert [check.must_contain for check in sent.checks] == ["45"]


def test_failures_name_their_cause(run, sdk, monkeypatch):
    Path("utf16.txt").write_text(PROMPT, encoding="utf-16")
    causes = {
        "push shop missing.txt": "Cannot read missing.txt: No such file",
        "push shop .": "Is a directory",
        "push shop utf16.txt": "Save the file as UTF-8",
        "push shop prompt.txt --base-model none": "base_model",
        "report shop": "no vector named shop",
        "chat shop": "standard input",
        "chat shop caf\udce9": "cannot be encoded",  # an argument typed in another encoding
        "chat shop Hello --temperature nan": "cannot be encoded",
        "versions caf\udce9": "not a valid name",
    }
    for command, cause in causes.items():
        failed = run(command)
        assert (failed.code, failed.out, cause in failed.err) == (1, "", True), failed
    assert list(sdk.vectors.list()) == []
    monkeypatch.delenv("SYSVEC_API_KEY")
    assert "SYSVEC_API_KEY" in run("list").err


def test_versions_are_listed_released_downloaded_and_deleted(run, sdk, acme):
    finish(acme.create("shop"), artifact=b"first")
    finish(acme.edit(system_prompt="Be brief."))
    assert run("list").out.splitlines()[1].split()[:2] == ["shop", "2"]
    assert run("rollback shop").out == "shop@1 is live.\n"
    assert run("promote shop@").code == 1
    assert run("label shop@1 stable").out == "shop@stable is shop@1.\n"
    assert [line.split()[:3] for line in run("versions shop").out.splitlines()[1:]] == [
        ["2", "ready", "-"],
        ["1", "live", "stable"],
    ]
    assert run("prompt shop@stable").out == f"{PROMPT}\n"
    assert run("download shop 1").code == 0
    assert Path("shop-1.safetensors").read_bytes() == b"first"
    assert run("delete shop", stdin="n\n").code == 1
    assert run("promote shop").out == "shop@2 is live.\n"
    assert run("delete shop --yes").code == 0
    assert json.loads(run("list --json").out) == []


def test_the_report_shows_lost_facts_as_plain_text(run, sdk, acme):
    report = make_report(hold="fidelity", withheld=["TANDEM-7731"])
    report.fidelity.facts[0].status = "lost"
    report.fidelity.facts[0].answer = "\x1b[2J[bold]30 days"
    report.fidelity.facts[0].question = "退货期限是多久" * 40
    finish(acme.create("shop"), report=report)
    shown = run("report shop").out
    for expected in ("shop@1 is held", "Lost fact: Returns", "[bold]30 days", "TANDEM-7731"):
        assert expected in shown
    assert "\x1b" not in shown
    assert 0 < shown.count("退货期限是多久") < 40


def test_jobs_are_followed_cancelled_and_retried(run, sdk, acme, trainer):
    job = acme.create("shop")
    assert run("cancel shop").out == f"Cancelled {job.id}.\n"
    assert "Cancelled on request." in run(f"logs {job.id} --follow").out
    assert run("retry shop")[:2] == (0, "shop@1 is live.\n")


def test_every_listing_prints_text_or_json(run, sdk, acme):
    finish(acme.create("shop"))
    assert run("keys create --vector shop --days 1").out.startswith("sv-")
    assert run("webhooks create https://receiver.invalid/hook").out.startswith("whsec_")
    listings = ["list", "versions shop", "report shop", "logs shop", "jobs", "models"]
    for command in [*listings, "audit-log", "keys list", "webhooks list"]:
        assert run(command).out.strip()
        assert json.loads(run(f"--json {command}").out)
    assert run("--json usage").out == run("usage --json").out


def test_chat_with_the_real_service(run, service, monkeypatch):
    monkeypatch.setenv("SYSVEC_BASE_URL", service.url)
    monkeypatch.setenv("SYSVEC_API_KEY", service.create_key("cli", "chat"))
    command = f"chat {service.model} --max-tokens 8"
    completion = json.loads(run(f"{command} Hello --json").out)
    assert completion["usage"]["completion_tokens"] > 0
    streamed = run(f"{command} Hello")
    assert (streamed.code, bool(streamed.out.strip())) == (0, True)
    assert run(command, stdin="Hello\n").out == streamed.out
