"""How a worker ends. This file sorts last, so that no test has to wait for a new worker."""

import json

from gpu_worker.protocol.inference import DONE


def test_sigterm_finishes_open_streams_first(transformers_client, endless):
    process = transformers_client.worker.process
    with transformers_client.frames(**endless | {"max_tokens": 500}) as frames:
        next(frames)
        process.terminate()
        *_, last = frames
    assert (last.payload, last.completion_tokens) == (DONE, 500)
    process.wait(60)


def test_a_dead_engine_gives_an_error_event_and_ends_the_process(vllm_client, endless):
    [core] = [process for process in vllm_client.processes() if "Engine" in process.name()]
    with vllm_client.frames(**endless) as frames:
        next(frames)
        core.kill()
        *_, last = frames
    assert last.last
    assert json.loads(last.payload)["error"]["code"] == "engine_failed"
    assert vllm_client.worker.process.wait(60) == 1
