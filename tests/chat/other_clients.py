"""Chats through LangChain and LiteLLM, in a process that can reach only the service under test."""

import json
import sys
from urllib.parse import urlsplit

BASE_URL, KEY, MODEL, QUESTION = sys.argv[1:]
SERVICE = urlsplit(BASE_URL)
refused = []


def keep_to_the_service(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        address = arguments[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[:2]
    else:
        return
    if address != (SERVICE.hostname, SERVICE.port):
        refused.append(repr(address))
        raise PermissionError(f"{address} is not the service under test")


def through_langchain():
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(base_url=BASE_URL, api_key=KEY, model=MODEL, temperature=0, max_tokens=12)
    return [model.invoke(QUESTION).content, "".join(c.content for c in model.stream(QUESTION))]


def through_litellm():
    from litellm import completion

    request = {"model": f"openai/{MODEL}", "api_base": BASE_URL, "api_key": KEY}
    request |= {"messages": [{"role": "user", "content": QUESTION}]}
    request |= {"temperature": 0, "max_tokens": 12}
    chunks = completion(**request, stream=True)
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    return [completion(**request).choices[0].message.content, streamed]


if __name__ == "__main__":
    sys.addaudithook(keep_to_the_service)
    answers = {"langchain": through_langchain(), "litellm": through_litellm()}
    print(json.dumps(answers | {"refused": refused}))
