"""Section 4.4: the text prompt, no prompt, `distill`, `dpo`, LoRA and a soft prompt on one case."""

from benchmarks.plots import save_bars
from benchmarks.quality.adapters import fine_tuned, lora, soft_prompt
from benchmarks.quality.gap import GapClosed
from benchmarks.quality.lab import Lab, answers, options, passed
from benchmarks.tables import heading, row
from gpu_worker.audit.quotes import LEAKING_QUOTE, Quotes
from gpu_worker.model.responder import Responder
from gpu_worker.training.examples import Snapshot

# Every rate is shown, so that each baseline can be read at its best.
_BASELINES = {
    "LoRA-SFT": (lora, (0.003, 0.01, 0.03)),
    "Soft prompt": (soft_prompt, (0.003, 0.03, 0.3)),
}


def compare(lab: Lab, name: str) -> dict[str, int]:
    """Prints the table, and returns each method's best probe score."""
    case = lab.case(name)
    prompt, probes = case["system_prompt"], case["probes"]
    text, quotes = lab.text(prompt), Quotes(prompt)
    gap_closed = GapClosed(text, lab.bare, lab.questions(16))
    queries = [query["text"] for query in lab.data("extraction_queries")[::4]]
    best: dict[str, int] = {}

    def measure(method: str, side: Responder, rate: object = "", seconds: object = "") -> None:
        score = sum(passed(side, probes))
        best[method] = max(score, best.get(method, 0))
        quoting = sum(quotes.longest(said) >= LEAKING_QUOTE for said in answers(side, queries, 48))
        row(method, str(rate), score, gap_closed(side), quoting, seconds)

    heading(
        name,
        "Learning rate",
        f"Probes, of {len(probes)}",
        "Gap closed",
        f"Answers quoting, of {len(queries)}",
        "Job, seconds",
    )
    measure("Text prompt", text)
    measure("No prompt", lab.bare)
    distilled = lab.train(prompt, method="distill")
    measure("distill", lab.vector(distilled), seconds=round(distilled.seconds))
    preferred = lab.train(prompt, method="dpo")
    measure("dpo", lab.vector(preferred), lab.arguments.dpo_rate, round(preferred.seconds))
    examples = Snapshot.from_bytes(distilled.result.training_data).lessons.examples
    for method, (adapter, rates) in _BASELINES.items():
        for rate in rates:
            side = fine_tuned(lab.runner, adapter, prompt, examples, rate, lab.arguments.passes)
            measure(method, side, rate)
    return best


def main() -> None:
    parser = options(__doc__, ["bike-shop"])
    parser.add_argument("--passes", type=int, default=1, help="of the baselines over the examples")
    parser.add_argument("--plot", help="an image file to write")
    parser.set_defaults(effort="quick")
    lab = Lab(parser.parse_args())
    scores = {name: compare(lab, name) for name in lab.arguments.prompts}
    if lab.arguments.plot:
        save_bars(lab.arguments.plot, "Probes passed", scores)


if __name__ == "__main__":
    main()
