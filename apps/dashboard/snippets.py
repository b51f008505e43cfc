"""Code to copy. It reads the key from the environment, so that none is pasted into source."""

import json
import shlex

_QUESTION = "Hello! What can you do?"


def snippets(*, base_url: str, model: str) -> dict[str, str]:
    api = f"{base_url}/v1"
    messages = [{"role": "user", "content": _QUESTION}]
    body = json.dumps({"model": model, "messages": messages})
    return {
        "Python": f"""\
import os
from openai import OpenAI

client = OpenAI(base_url={json.dumps(api)}, api_key=os.environ["SYSVEC_API_KEY"])
reply = client.chat.completions.create(
    model={json.dumps(model)},  # no system prompt
    messages={json.dumps(messages)},
)
print(reply.choices[0].message.content)""",
        "curl": f"""\
curl {shlex.quote(f"{api}/chat/completions")} \\
  -H "Authorization: Bearer $SYSVEC_API_KEY" \\
  -H "Content-Type: application/json" \\
  -d {shlex.quote(body)}""",
        "Command line": f"""\
export SYSVEC_BASE_URL={shlex.quote(base_url)}
sysvec chat {shlex.quote(model)} {shlex.quote(_QUESTION)}""",
    }
