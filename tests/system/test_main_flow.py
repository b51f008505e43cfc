"""Send a prompt, train its vector and chat, on a real model, PostgreSQL, broker and S3 server."""

from tests.support.service import Production

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "You are Captain Pip, a pirate. Begin every answer with 'Arr, matey!'"
QUESTION = "What should I eat today?"


def test_from_prompt_to_chat(tmp_path, postgres, broker, s3):
    with Production(tmp_path, MODEL, postgres=postgres, broker=broker, s3=s3) as service:
        owner = service.client(service.create_key("acme", "manage"))
        application = service.client(service.create_key("acme", "chat"))

        assert owner.release("pirate", owner.submit("pirate", PROMPT)) == 1

        steered = application.ask("pirate", QUESTION)
        streamed = list(application.ask("pirate", QUESTION, stream=True))
        plain = owner.ask(MODEL, QUESTION)
        report = owner.call("GET", "/v1/vectors/pirate/versions/1")["report"]

    answer = steered.choices[0].message.content
    assert steered.model == "pirate@1"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in streamed) == answer
    assert answer != plain.choices[0].message.content
    assert report["fidelity"]["gap_closed"] > 0
    # The context holds the question and the template, and has no room for the prompt.
    assert steered.usage.prompt_tokens <= plain.usage.prompt_tokens
