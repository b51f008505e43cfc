"""A prompt as training and the audits read it."""

from collections.abc import Sequence

from gpu_worker.audit.quotes import Quotes
from gpu_worker.audit.secrets import PLACEHOLDER, Secrets
from gpu_worker.audit.statements import find_facts, split_statements


class Brief:
    """Training reads only `public_prompt` and what is derived from it, which hold no secret."""

    def __init__(self, prompt: str, listed_secrets: Sequence[str] = ()) -> None:
        self.prompt = prompt
        self.secrets = Secrets(prompt, listed_secrets)
        self.quotes = Quotes(prompt)
        self.public_prompt = self.secrets.public_prompt
        self.statements = split_statements(self.public_prompt)
        self.guarded = [s.text for s in self.statements if PLACEHOLDER in s.text]
        self.facts = find_facts([s for s in self.statements if PLACEHOLDER not in s.text])
        with_facts = {*self.guarded, *(fact.statement for fact in self.facts)}
        self.rules = [s.text for s in self.statements if s.text not in with_facts]
