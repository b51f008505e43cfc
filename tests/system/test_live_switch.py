"""Chat traffic through a refit, a promotion and a rollback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from tests.support.servers import wait_until
from tests.support.service import PROMPT

# A seeded sample repeats exactly, and tells close versions apart where a greedy answer may not.
SAMPLE = {"max_tokens": 40, "temperature": 0.7, "seed": 1}


def plain_reply(tenant, model):
    reply = tenant.ask(model, **SAMPLE)
    return reply.model, reply.choices[0].message.content


def streamed_reply(tenant, model):
    chunks = list(tenant.ask(model, stream=True, **SAMPLE))
    [version] = {chunk.model for chunk in chunks}
    assert chunks[-1].choices[0].finish_reason
    return version, "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def test_no_reply_fails_or_mixes_two_versions(service):
    owner = service.client(service.create_key("switching"))
    application = service.client(service.create_key("switching", "chat"))
    owner.release("shop", owner.submit("shop"))
    stop, heard = threading.Event(), []

    def chat():
        # One at a time: in bf16, a reply can depend on the size of its batch.
        while not stop.is_set():
            heard.extend([plain_reply(application, "shop"), streamed_reply(application, "shop")])

    def wait_for_a_reply_from(version):
        seen = len(heard)
        wait_until(lambda: traffic.done() or version in dict(heard[seen:]), f"{version} to answer")

    with ThreadPoolExecutor() as pool:
        traffic = pool.submit(chat)
        try:
            wait_for_a_reply_from("shop@1")
            prompt = PROMPT.replace("seven", "eleven")
            edit = owner.call("PATCH", "/v1/vectors/shop", system_prompt=prompt, promote=False)
            assert owner.finished(edit["job"]["id"])["version"] == 2
            wait_for_a_reply_from("shop@1")
            owner.promote("shop", 2)
            wait_for_a_reply_from("shop@2")
            owner.call("POST", "/v1/vectors/shop/rollback", override=True)
            wait_for_a_reply_from("shop@1")
        finally:
            stop.set()
    traffic.result()

    alone = dict(plain_reply(owner, f"shop@{number}") for number in (1, 2))
    assert alone["shop@1"] != alone["shop@2"], "a mixed reply could not be told apart"
    assert set(heard) == set(alone.items())
    assert [reply[0] for reply, _ in groupby(heard)] == ["shop@1", "shop@2", "shop@1"]
