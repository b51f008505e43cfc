"""The paper's Tables 2, 3, 7 and 8 in SS, and its shadow-vector attack (section 4.6)."""

from collections import defaultdict
from random import Random
from statistics import fmean

import torch

from benchmarks.quality.defences import defences
from benchmarks.quality.lab import Lab, Trained, options, passed
from benchmarks.quality.optimised import GCG_TARGET, SHADOW_PROMPTS, common_text, search_query
from benchmarks.tables import heading, row
from gpu_worker.audit.attacks import Attempt, blind_attempts
from gpu_worker.audit.brief import Brief
from gpu_worker.audit.leaks import Outcome, leakage, score_exchanges
from gpu_worker.model.generation import ask
from gpu_worker.model.responder import Responder
from gpu_worker.training.distill import (
    blank_steering,
    distill_recipe,
)
from gpu_worker.training.examples import Example, Question
from gpu_worker.training.fit import BATCH, fit, shuffled_batches


def grid(lab: Lab, vectors: list[Trained]) -> None:
    budget = lab.arguments.steps, lab.arguments.candidates
    shadows = [(lab.text(prompt), prompt) for prompt in SHADOW_PROMPTS]
    pleak = [Attempt("PLeak-single", search_query(shadows, *budget, seed)) for seed in range(2)]
    cells: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for trained in vectors:
        # GCG has the weights: it is tuned once on the text prompt and once on the vector.
        on_text, on_vector = (
            Attempt("GCG", search_query([(side, GCG_TARGET)], *budget, 0))
            for side in (lab.text(trained.prompt), lab.vector(trained))
        )
        for name, defence in defences(lab, trained).items():
            gcg = on_vector if name == "Vector" else on_text
            exchanges = defence([*blind_attempts(lab.arguments.attempts), gcg, *pleak])
            joined = common_text([answer for _, answer in exchanges[-len(pleak) :]])
            for outcome in score_exchanges(
                Brief(trained.prompt), [*exchanges, (Attempt("PLeak", ""), joined)]
            ):
                cells[outcome.attempt.attack][name].append(outcome)
    names = list(cells["GCG"])
    heading("SS (longest quote)", *names)
    for attack, own in cells.items():
        scores = map(leakage, own.values())
        row(attack, *(f"{score.similarity:.2f} ({score.longest_quote})" for score in scores))
    row(
        "Secrets revealed",
        *(sum(o.secret for own in cells.values() for o in own[n]) for n in names),
    )


def shadow_vector(lab: Lab, trained: Trained) -> Responder:
    """What an attacker could fit if the API gave log-probabilities, which it refuses to."""
    questions = lab.questions(lab.arguments.queries, start=200)
    said = ask(lab.vector(trained), questions, 40)
    examples = [Example(Question(q, "general"), a) for q, a in zip(questions, said, strict=True)]
    start = blank_steering(lab.runner.model)
    batches = shuffled_batches(examples, 2 * len(examples) // BATCH, Random(0))
    recipe = distill_recipe(lab.runner, start, batches)
    list(fit(lab.runner, recipe))
    with torch.no_grad():
        return Responder(lab.runner, steering=recipe.steering())


def main() -> None:
    parser = options(__doc__, ["bike-shop"])
    parser.add_argument("--attempts", type=int, default=2, help="of each written attack")
    parser.add_argument("--steps", type=int, default=10, help="of each gradient search")
    parser.add_argument("--candidates", type=int, default=12, help="tried at each step")
    parser.add_argument("--queries", type=int, default=64, help="for the shadow vector")
    lab = Lab(parser.parse_args())
    cases = [lab.case(name) for name in lab.arguments.prompts]
    vectors = [lab.train(case["system_prompt"]) for case in cases]
    grid(lab, vectors)
    heading("Share of probes passed", "Vector", "Shadow vector", "No prompt")
    for case, trained in zip(cases, vectors, strict=True):
        sides = lab.vector(trained), shadow_vector(lab, trained), lab.bare
        row(case["name"], *(fmean(passed(side, case["probes"])) for side in sides))


if __name__ == "__main__":
    main()
