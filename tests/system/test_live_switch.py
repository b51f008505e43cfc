"""Chat traffic through a refit, a promotion and a rollback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from tests.support.servers import wait_until
from tests.support.service import PROMPT

LONG = {"max_tokens": 24}


def plain_reply(tenant, model):
    reply = tenant.ask(model, **LONG)
    return reply.model, reply.choices[0].message.content


def streamed_reply(tenant, model):
    chunks = list(tenant.ask(model, stream=True, **LONG))
    [version] = {chunk.model for chunk in chunks}
    assert chunks[-1].choices[0].finish_reason
    return version, "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def test_no_reply_fails_or_mixes_two_versions(service):
    owner = service.client(service.create_key("switching"))
    application = service.client(service.create_key("switching", "chat"))
    owner.release("shop", owner.submit("shop"))
    stop, heard = threading.Event(), {plain_reply: [], streamed_reply: []}

    def chat(ask):
        while not stop.is_set():
            heard[ask].append(ask(application, "shop"))

    def wait_for_replies_from(version):
        seen = {ask: len(replies) for ask, replies in heard.items()}

        def both_answered():
            for chatter in chatters:
                assert not chatter.done(), chatter.exception()
            return all(version in dict(heard[ask][count:]) for ask, count in seen.items())

        wait_until(both_answered, f"replies from {version}")

    with ThreadPoolExecutor() as pool:
        chatters = [pool.submit(chat, ask) for ask in heard]
        try:
            wait_for_replies_from("shop@1")
            prompt = PROMPT.replace("seven", "eleven")
            edit = owner.call("PATCH", "/v1/vectors/shop", system_prompt=prompt, promote=False)
            assert owner.finished(edit["job"]["id"])["version"] == 2
            wait_for_replies_from("shop@1")
            owner.promote("shop", 2)
            wait_for_replies_from("shop@2")
            owner.call("POST", "/v1/vectors/shop/rollback", override=True)
            wait_for_replies_from("shop@1")
        finally:
            stop.set()
    assert [chatter.exception() for chatter in chatters] == [None, None]

    alone = dict(plain_reply(owner, f"shop@{number}") for number in (1, 2))
    assert alone["shop@1"] != alone["shop@2"], "a mixed reply could not be told apart"
    for replies in heard.values():
        assert set(replies) == set(alone.items())
        assert [name for name, _ in groupby(name for name, _ in replies)] == [
            *("shop@1", "shop@2", "shop@1")
        ]
