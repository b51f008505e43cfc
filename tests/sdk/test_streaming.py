import anyio

from sysvec import AsyncSysVec, SysVec
from tests.support.servers import wait_until

OPTIONS = {"temperature": 0, "max_tokens": 10}


def test_both_clients_stream_what_a_plain_call_answers(service):
    key = service.create_key("sdk")

    async def stream():
        async with AsyncSysVec(key, service.url) as client:
            return [
                chunk.text async for chunk in client.chat.stream(service.model, "Hi", **OPTIONS)
            ]

    with SysVec(key, service.url) as client:
        # In bf16, a cached prefix or a neighbour in the batch can tip a near tie. So the answers
        # that are compared all find the cache warm, and the abandoned one comes last.
        client.chat.create(service.model, "Hi", **OPTIONS)
        plain = client.chat.create(service.model, "Hi", **OPTIONS)
        streamed = [chunk.text for chunk in client.chat.stream(service.model, "Hi", **OPTIONS)]
        assert plain.text == "".join(streamed) == "".join(anyio.run(stream)) != ""

        abandoned = client.chat.stream(service.model, "Hi", max_tokens=2000)
        next(abandoned)
        abandoned.close()
        wait_until(lambda: sum(row.requests for row in client.usage.list()) == 5, "its end")
