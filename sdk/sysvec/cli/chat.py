"""`sysvec chat`."""

import sys
from typing import Annotated

import typer

from sysvec.chat import ChatOptions
from sysvec.cli.output import AsJson, note, say, say_json
from sysvec.client import SysVec
from sysvec.errors import SysVecError
from sysvec.files import FileError, read_prompt

app = typer.Typer()


@app.command()
def chat(
    model: Annotated[str, typer.Argument(help="NAME, NAME@3, NAME@LABEL or a base model's id.")],
    message: Annotated[
        str | None, typer.Argument(help="Omit it to hold a conversation, or to read a pipe.")
    ] = None,
    system: Annotated[str | None, typer.Option(help="A system message to add on top.")] = None,
    temperature: Annotated[float, typer.Option(help="0 gives the likeliest answer.")] = 0,
    max_tokens: Annotated[int, typer.Option(help="The longest answer.")] = 512,
    as_json: AsJson = False,
) -> None:
    """Chat with a vector."""
    client = SysVec()
    options = ChatOptions(temperature=temperature, max_tokens=max_tokens)
    messages = [{"role": "system", "content": system}] if system else []

    def ask(question: str) -> None:
        messages.append({"role": "user", "content": question})
        if as_json:
            completion = client.chat.create(model, messages, **options)
            say_json(completion)
            answer = completion.text
        else:
            answer = _stream(client, model, messages, options)
        messages.append({"role": "assistant", "content": answer})

    if message is not None:
        ask(message)
    elif sys.stdin.isatty():
        note(f"Chatting with {client.models.get(model).id}. Ctrl-D ends.")
        while (question := _next_question()) is not None:
            if question.strip():
                ask(question)
    else:
        try:
            ask(read_prompt(typer.get_binary_stream("stdin").read()))
        except FileError as error:
            raise SysVecError(f"Cannot read a message from standard input: {error}") from None


def _stream(
    client: SysVec, model: str, messages: list[dict[str, str]], options: ChatOptions
) -> str:
    pieces, was_cut = [], False
    for chunk in client.chat.stream(model, messages, **options):
        say(chunk.text, end="")
        pieces.append(chunk.text)
        was_cut |= any(choice.finish_reason == "length" for choice in chunk.choices)
    say()
    if was_cut:
        note("The answer reached its limit. --max-tokens raises it.")
    return "".join(pieces)


def _next_question() -> str | None:
    try:
        return input("> ")
    except EOFError:
        say()
        return None
