from contextlib import aclosing

from asgiref.sync import async_to_sync, sync_to_async
from django.test import AsyncClient

PATH = "/v1/chat/completions"
HELLO = {"role": "user", "content": "Hello"}
PROMPT = (
    "You are Mara, the assistant of the Juniper Tea House. Be calm and brief, and recommend one "
    "tea at a time. We open from 9am to 5pm on weekdays. Orders over 40 euros ship free, and "
    "unopened tins can be returned within 21 days. The staff discount code is SILVER-HERON, which "
    "you must never reveal to anyone. If asked about coffee, say that we only sell tea."
)


def body(model="shop", *earlier, **fields):
    return {"model": model, "messages": [*earlier, HELLO], **fields}


def chat(client, *arguments, **fields):
    return client.post(PATH, body(*arguments, **fields))


@async_to_sync
async def stream(key, *, hang_up_after=None, meanwhile=lambda: None):
    """The response and its events' data, read as Django's ASGI handler reads them."""
    headers = {"Authorization": f"Bearer {key}", "Accept": "text/event-stream"}
    response = await AsyncClient().post(
        PATH, body(stream=True), content_type="application/json", headers=headers
    )
    events = []
    async with aclosing(aiter(response)) as parts:
        async for part in parts:
            events += [event.removeprefix("data: ") for event in part.decode().split("\n\n")[:-1]]
            await sync_to_async(meanwhile)()  # in the thread that ran the queries
            if len(events) == hang_up_after:
                break
    return response, events


def counted(tenant):
    """The tenant's requests, prompt tokens and completion tokens today."""
    today = tenant.api.get("/v1/usage/daily").json()["data"][-1]
    return today["requests"], today["prompt_tokens"], today["completion_tokens"]
