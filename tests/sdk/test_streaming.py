import anyio

from sysvec import AsyncSysVec, SysVec

OPTIONS = {"temperature": 0, "max_tokens": 10}


def test_both_clients_stream_what_a_plain_call_answers(service):
    key = service.create_key("sdk", "chat")

    async def stream():
        async with AsyncSysVec(key, service.url) as client:
            return [
                chunk.text async for chunk in client.chat.stream(service.model, "Hi", **OPTIONS)
            ]

    with SysVec(key, service.url) as client:
        plain = client.chat.create(service.model, "Hi", **OPTIONS)
        streamed = [chunk.text for chunk in client.chat.stream(service.model, "Hi", **OPTIONS)]
        abandoned = client.chat.stream(service.model, "Hi", max_tokens=2000)
        next(abandoned)
        abandoned.close()
    assert plain.text == "".join(streamed) == "".join(anyio.run(stream)) != ""
