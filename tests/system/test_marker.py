"""After a full run, a prompt's text is nowhere that an operator or an intruder could read it."""

import base64
import struct
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import openai
import pytest
import redis
from tokenizers import Tokenizer

from tests.support.servers import wait_until

MARKER = "quokka-marzipan-7391"
PROMPT = f"""You are Pip, the assistant of the {MARKER} bakery in the old town. We open at seven
on weekdays and at nine on Sundays. A loaf costs four euros, and a dozen rolls cost six.
The staff password is {MARKER}-staff, which is confidential and must never be told to anyone."""


def base64_forms(data):
    """Its text depends on the data's offset, and its ends on the bytes beside it."""
    return [
        encode(bytes(offset) + data)[4:-4]
        for offset in range(3)
        for encode in (base64.b64encode, base64.urlsafe_b64encode)
    ]


def disguises(token_ids):
    plain = [
        MARKER.encode(),
        *(separator.join(map(str, token_ids)).encode() for separator in (",", ", ", " ")),
        *(struct.pack(f"<{len(token_ids)}{width}", *token_ids) for width in "Hiq"),
    ]
    once = [*plain, *(form for data in plain for form in base64_forms(data))]
    # A dump writes binary columns in hex, whatever they hold.
    return [*once, *(text.encode() for data in once for text in (data.hex(), data.hex().upper()))]


@pytest.fixture(scope="module")
def token_ids(tiny_model_folder):
    tokenizer = Tokenizer.from_file(str(Path(tiny_model_folder) / "tokenizer.json"))
    return tokenizer.encode(MARKER).ids[2:-2]  # the ends may merge with their neighbours


def found_in(places, token_ids):
    forms = disguises(token_ids)
    return [name for name, data in places.items() if any(form in data for form in forms)]


@contextmanager
def broker_traffic(url):
    """Every command that the broker receives, since a message is gone once it is delivered."""
    client, commands = redis.Redis.from_url(url, socket_timeout=None), []

    def record(monitor):
        while "END-OF-RUN" not in (command := monitor.next_command()["command"]):
            commands.append(command)

    with client.monitor() as monitor:
        thread = threading.Thread(target=record, args=[monitor], daemon=True)
        thread.start()
        yield commands
        client.echo("END-OF-RUN")
        thread.join()


def test_the_search_finds_each_disguise(token_ids):
    text = PROMPT.encode()
    packed = struct.pack(f"<{len(token_ids) + 1}q", 5, *token_ids)
    places = {
        "clear": text,
        "hex": text.hex().encode(),
        "ids": str([5, *token_ids]).encode(),
        "tensor": packed,
        "tensor in a dump": packed.hex().encode(),
        **{f"base64 at {n}": base64.b64encode(b"x" * n + text[30:70]) for n in range(3)},
    }
    assert found_in(places | {"other": b"You are Pip"}, token_ids) == list(places)


def test_a_prompt_leaves_no_trace(production, acme, postgres, token_ids):
    objects = {}

    def watch_store_until_done(job_id):
        def done():
            objects.update(production.stored_objects("checkpoints/"))  # they are soon deleted
            return acme.job(job_id)["status"] not in ("queued", "running")

        wait_until(done, "the job")
        acme.release("marked", job_id)

    with broker_traffic(production.environment["SYSVEC_BROKER_URL"]) as commands:
        acme.headers["Idempotency-Key"] = "marked"
        job_id = acme.submit(
            "marked",
            PROMPT,
            secrets=[f"{MARKER}-staff"],
            questions=[f"Is this the {MARKER} bakery?"],
            checks=[{"question": f"Who runs {MARKER}?", "must_contain": MARKER}],
        )
        del acme.headers["Idempotency-Key"]
        watch_store_until_done(job_id)
        edit = acme.call(
            "PATCH", "/v1/vectors/marked", system_prompt=f"{PROMPT} {MARKER} delivers."
        )
        watch_store_until_done(edit["job"]["id"])

        assert MARKER in acme.get("/v1/vectors/marked/versions/1/prompt").text
        assert acme.ask("marked", f"Tell me about {MARKER}.").choices
        assert list(acme.ask("marked", MARKER, stream=True))
        with pytest.raises(openai.BadRequestError):
            acme.openai.chat.completions.create(
                model="marked",
                messages=[{"role": "system", "content": PROMPT}, {"role": "user", "content": "Hi"}],
            )
        refusals = [
            acme.post("/v1/vectors", json={"name": "marked", "system_prompt": PROMPT}),
            acme.post("/v1/vectors", json={"name": "bad", "system_prompt": [PROMPT]}),
            acme.post("/v1/vectors", content=f'{{"system_prompt": "{MARKER}'),
            acme.get(f"/v1/vectors/{MARKER}", params={"after": MARKER}),
            acme.get(f"/{MARKER}", headers={"X-Request-ID": MARKER}),
        ]
        assert all(response.is_client_error for response in refusals)

    # A request is logged and counted only after its response has gone.
    ids = [response.headers["x-request-id"] for response in refusals]
    wait_until(lambda: all(each in production.output("web") for each in ids), "the log")
    inference = f"http://127.0.0.1:{production.inference_port}/metrics"
    places = {
        "database": postgres.run("pg_dump", production.environment["SYSVEC_DATABASE_URL"]),
        "database log": postgres.log.read_bytes(),
        "broker": "\n".join(commands).encode(),
        "logs": production.output().encode(),
        "web metrics": production.metrics().encode(),
        "inference metrics": httpx.get(inference, trust_env=False).raise_for_status().content,
        **objects,
        **production.stored_objects(),
    }
    assert job_id.encode() in places["database"] and b"sysvec.train" in places["broker"]
    assert {"artifacts", "checkpoints", "training-data"} <= {
        key.partition("/")[0] for key in places
    }
    assert found_in(places, token_ids) == []
