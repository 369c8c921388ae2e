"""A judged instance of a robust problem, as it is printed and saved."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import fraction_text, mpq
from lpmdp.conjectures.conjecture import BuiltInClaim, Conjecture, ExactResult
from lpmdp.conjectures.exact_numbers import Undecided, Undefined
from lpmdp.conjectures.expression import read
from lpmdp.conjectures.problem import CheckedInstance
from lpmdp.conjectures.quantities import (
    PER_STATE,
    ExactInstance,
    definition,
    names_in,
    nominal_solution,
)
from lpmdp.conjectures.typesetting import symbol, typeset
from lpmdp.display import Block, Paragraph, Table, json_labels, json_ready, shown
from lpmdp.markup import latex_text, maths
from lpmdp.solvers.policies import decision_text
from lpmdp.solvers.solution import Solution
from lpmdp.theory.constants.smallest import reward_table

#: These are printed with the model, and not among the figures.
_SETTING = ("radius", "discount", "order", "states", "actions")
#: With more states than this, a row is printed by its ends.
_WIDEST = 6
#: Values are printed at no more than this many other parameters.
_MOST_OTHERS = 6


class CheckedRobustInstance(CheckedInstance):
    """A `model` with its `ball`, and the `figures` that a conjecture may speak of."""

    #: Those that it meets, by name or as expressions. One in Python is the empty text.
    hypotheses: tuple[str, ...] = ()
    #: Sentences that the claim needs in order to have one meaning.
    conventions: Sequence[str] = ()

    def __init__(
        self,
        exact: ExactInstance,
        result: ExactResult,
        conjecture: Conjecture,
        dropped: tuple[str, ...],
    ) -> None:
        self._exact, self._detail = exact, result.detail
        self._conjecture, self._dropped = conjecture, dropped
        self.model, self.ball = exact.model, exact.model.ball
        self.refutes, self.score = None if result.holds is None else not result.holds, result.score

    @property
    def figures(self) -> dict[str, Any]:
        """By name: a Fraction, or a float where the number is irrational."""
        return {name: size.to_number() for name, size in self._sizes.items()}

    def to_dict(self) -> dict[str, Any]:
        """See `CheckedResult.to_dict`."""
        model, setting = self.model, self._exact.evidence.robust.problem
        laws = {"transitions": model.kernel, "true_transitions": model.true_kernel or model.kernel}
        rewards = reward_table(model, np.arange(len(model.choices)), True)
        choices = [
            {
                "state": model.states.text(model.choices.state[row]),
                "action": model.actions.text(model.choices.action[row]),
                **{name: self._law(kernel, row) for name, kernel in laws.items()},
                "rewards": list(rewards[row]),
            }
            for row in range(len(model.choices))
        ]
        sizes = {"states": len(model.states), "actions": len(model.actions)}
        return json_ready(
            {
                "setting": setting.description().splitlines(),
                **self.figures,
                **sizes,
                "choices": choices,
                **_values(self._exact),
                "at": [{**given, **_values(other)} for given, other in _others(self._exact)],
            }
        )

    def blocks(self) -> list[Block]:
        """The setting, the model, values and policies, the figures and the conclusion."""
        has_choice = len(self.model.actions) > 1
        figures = ", ".join(
            f"{name}={size.text(mark='~')}"
            for name, size in self._sizes.items()
            if name not in _SETTING and (has_choice or not name.endswith("_loss"))
        )
        return [*self._tables(), "\n".join([f"{figures}.", *self._conclusion()])]

    def latex(self) -> str:
        """A whole example for a paper, with the claim. It needs `amsmath` and `booktabs`."""
        conjecture = self._conjecture
        trees = [read(conjecture.expression, condition=True)] if conjecture.expression else []
        lead = "Consider the quantity" if conjecture.is_quantity else "Consider the claim"
        claim = [rf"{lead} \[ {typeset(tree)}. \]" for tree in trees]
        assumed = ", ".join(name or "one written in Python" for name in self.hypotheses) or "none"
        words = [] if trees else [f"{lead} {conjecture.statement}."]
        used = {name for tree in trees for name in tree.names()} if trees else self._sizes.keys()
        words += ["It is to hold in every state."] if used & PER_STATE.keys() else []
        blocks = [*words, f"Hypotheses: {assumed}.", *self.conventions, *self._tables()]
        figures = [self._latex_item(name) for name in sorted(used)]
        conclusion = [
            re.sub(r"(?<![~\d.])-?\d+/\d+", lambda x: maths(x[0]), line)
            for line in self._conclusion()
        ]
        if self.rounded_in:
            conclusion.append("This is not proved, because it rests on rounded numbers.")
        return "\n\n".join(
            [
                r"\providecommand{\fitted}[1]{\begin{center}#1\end{center}}",
                *claim,
                *((Paragraph(b) if isinstance(b, str) else b).as_latex() for b in blocks),
                *(["\n".join([r"\begin{itemize}", *figures, r"\end{itemize}"])] if figures else []),
                latex_text("\n".join(conclusion)),
            ]
        )

    def _latex_item(self, name: str) -> str:
        value = f", is {latex_text(_cell(self._sizes[name]))}" if name in self._sizes else ""
        return rf"\item ${symbol(name)}$, {latex_text(definition(name).meaning)}{value}."

    def _tables(self) -> list[Block]:
        exact = self._exact
        blocks: list[Block] = [exact.evidence.robust.problem.description()]
        blocks += [self._model_table(), _value_table(exact)]
        for given, other in _others(exact):
            changes = (f"{name} {x if x == 'inf' else maths(x)}" for name, x in given.items())
            blocks += [f"At {' and '.join(changes)}:", _value_table(other)]
        return blocks

    def _conclusion(self) -> list[str]:
        lines = [f"Start 1 is {_vector(start.exact)}." for start in self._exact.starts]
        if self._detail:
            verdict = {True: "It fails", False: "It holds", None: "It is undecided"}
            lines.append(f"{verdict[self.refutes]}: {self._detail}.")
        return lines + [
            f"Dropped hypothesis {name}: {why}." for name, why in self._failures().items()
        ]

    def save(self, path: Path) -> str:
        """See `CheckedInstance.save`."""
        from lpmdp.conjectures.saving import save_find

        conjecture = self._conjecture.expression if self.refutes else None
        lines = save_find(self._exact, path, conjecture, self.hypotheses)
        if failures := self._failures():
            built_in = self._conjecture
            claim = built_in.claim.id if isinstance(built_in, BuiltInClaim) else "the theorem"
            lines.append(
                f"`verify` prints the same gaps and constants, but calls {claim} inapplicable, as "
                f"the instance breaks the dropped hypothesis {' and '.join(failures)}."
            )
        return "\n".join(lines)

    @cached_property
    def _sizes(self) -> dict[str, Any]:
        sizes = {}
        for name in names_in(self._exact.setting):
            with contextlib.suppress(Undefined, Undecided):
                sizes[name] = self._exact.enclosure(name)
        return sizes

    def _failures(self) -> dict[str, str]:
        found = self._exact.evidence.hypotheses
        return {name: found[name].witness for name in self._dropped if found[name].holds is False}

    def _law(self, kernel: Any, row: int) -> list[Any]:
        law = np.zeros(len(self.model.states), object)
        law[kernel.successor[kernel.entries(row)]] = kernel.probabilities(True)[kernel.entries(row)]
        return [mpq(mass) for mass in law]

    def _model_table(self) -> Table:
        model, choices = self.model, self.model.choices
        rows = shown(len(choices))
        columns = {
            "state": [model.states.text(choices.state[row]) for row in rows],
            "action": [model.actions.text(choices.action[row]) for row in rows],
            "centre": [_vector(self._law(model.kernel, row)) for row in rows],
        }
        if model.true_kernel:
            columns["true law"] = [_vector(self._law(model.true_kernel, row)) for row in rows]
        rewards = reward_table(model, np.array(rows), True)
        columns[f"{model.reward_word} by next state"] = list(map(_vector, rewards))
        return Table.of_columns(columns, "l" * len(columns), rows)


def _others(exact: ExactInstance) -> list[tuple[dict[str, Any], ExactInstance]]:
    """The instances that the conjecture reached by `at`, each with the parameters it changed."""

    def below(instance: ExactInstance, given: dict[str, Any]) -> Iterator[Any]:
        for changes, other in instance.others.items():
            both = given | {name: "inf" if x == math.inf else x for name, x in changes}
            yield both, other
            yield from below(other, both)

    return list(islice(below(exact, {}), _MOST_OTHERS))


def _solutions(exact: ExactInstance) -> dict[str, Solution]:
    """Those whose policies are shown, by their key in `to_dict`."""
    evidence = exact.evidence
    nominal = {"nominal_policy": nominal_solution(evidence)} if exact.model.true_kernel else {}
    return {"policy": evidence.robust, **nominal, "true_policy": evidence.truth}


def _values(exact: ExactInstance) -> dict[str, Any]:
    values = {n: [size.to_number() for size in exact.per_state(n)] for n in ("value", "true_value")}
    return values | {name: json_labels(each.policy) for name, each in _solutions(exact).items()}


def _value_table(exact: ExactInstance) -> Table:
    """With a horizon, a state's actions are listed by stage."""
    states, headers = exact.model.states, ["state", "V_true", "V", "gap"]
    columns = [[states.text(state) for state in range(len(states))]]
    columns += [[*map(_cell, exact.per_state(name))] for name in ("true_value", "value", "gaps")]
    for name, solution in _solutions(exact).items() if len(exact.model.actions) > 1 else ():
        headers.append("robust policy" if name == "policy" else name.replace("_", " "))
        by_state = zip(*(stage.optimal_actions for stage in solution.each_stage()), strict=True)
        ties = ([("=".join(map(decision_text, tied)) or "-") for tied in each] for each in by_state)
        columns.append(list(map(", ".join, ties)))
    return Table(headers, list(zip(*columns, strict=True)), "lrrrlll"[: len(headers)])


def _cell(size: Interval) -> str:
    text = size.text(mark="~")
    return text if text[0] in "~[" else maths(text)


def _vector(entries: Any) -> str:
    texts = [fraction_text(entry) for entry in entries]
    texts = texts if len(texts) <= _WIDEST else [*texts[:2], "...", *texts[-2:]]
    return maths(f"({', '.join(texts)})")
