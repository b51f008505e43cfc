"""How a worker ends. This file sorts last, so that no test has to wait for a new worker."""

import json
from concurrent.futures import ThreadPoolExecutor

from asgiref.sync import async_to_sync
from django.test import AsyncClient

from gpu_worker.protocol.inference import DONE
from tests.chat.support import PATH, body, counted
from tests.serving.support import TOKEN, random_steering
from tests.support.tenants import Tenant, add_base_model, finish


def test_a_worker_killed_in_mid_stream_is_an_error_at_the_gateway(
    web, settings, transformers_client, model, store, endless
):
    # pytest-django runs this among the database tests, so the worker that it kills is its own.
    worker, settings.WORKER_TOKEN = transformers_client.worker, TOKEN
    add_base_model(model.id, inference_url=worker.url, default=True)
    acme = Tenant("acme")
    finish(acme.create("shop"), artifact=store.get(endless["artifact"]))
    headers = {"Authorization": f"Bearer {acme.chat_key}"}

    async def read():
        request = body(stream=True, temperature=0)
        response = await AsyncClient().post(PATH, request, "application/json", headers=headers)
        parts = aiter(response)
        first = await anext(parts)
        worker.process.kill()
        worker.process.wait()
        return b"".join([first, *[part async for part in parts]]).decode()

    *events, _ = async_to_sync(read)().split("\n\n")
    *chunks, last = (json.loads(event.removeprefix("data: ")) for event in events)
    assert last["error"]["code"] == "worker_unavailable"
    assert {chunk["choices"][0]["finish_reason"] for chunk in chunks} == {None}
    text = "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks)
    requests, _, completion_tokens = counted(acme)
    assert (requests, text) == (1, "a" * completion_tokens)


def test_sigterm_finishes_open_streams_first(transformers_client, endless):
    process = transformers_client.worker.process
    with transformers_client.frames(**endless | {"max_tokens": 500}) as frames:
        next(frames)
        process.terminate()
        *_, last = frames
    assert (last.payload, last.completion_tokens) == (DONE, 500)
    process.wait(60)


def test_a_dead_engine_gives_an_error_event_and_ends_the_process(vllm_client, endless, reference):
    [core] = [process for process in vllm_client.processes() if "Engine" in process.name()]
    with vllm_client.frames(**endless) as frames, ThreadPoolExecutor() as pool:
        next(frames)
        # This request is left waiting for the engine to load its artifact.
        core.suspend()
        loading = pool.submit(vllm_client.post, artifact=reference.save(random_steering(600)))
        try:
            vllm_client.wait_for_open_answers(2)
        finally:
            core.kill()
        *_, last = frames
        assert loading.result(timeout=45).status_code == 500
    assert last.last
    assert json.loads(last.payload)["error"]["code"] == "engine_failed"
    assert vllm_client.worker.process.wait(60) == 1
