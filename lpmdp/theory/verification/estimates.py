"""Proved verdicts for a set whose own error bound is only an estimate.

The set lies in a Wasserstein ball, so its gap is at most the ball's, and the ball's error bound is
proved. A claim about the gap therefore holds only if it holds for that ball as well.
"""

from collections.abc import Callable
from dataclasses import replace

from lpmdp.bellman.backends import Setting
from lpmdp.model.rewards import ListedRewards
from lpmdp.solvers.solving import solve_setting
from lpmdp.theory.claims.evidence import Evidence
from lpmdp.theory.verdicts import Finding, Verdict

#: These claims do not speak of the robust value.
_OF_THE_TRUTH_ALONE = "lemma-4.1", "lemma-4.3"
_UNPROVED = "the set's gap is only an estimate, and the ball around the set does not settle this"

Judge = Callable[[Evidence], tuple[Finding, ...]]


def vouched(evidence: Evidence, judge: Judge, allows_exact: bool) -> tuple[Finding, ...]:
    """`judge(evidence)`, where the ball decides each claim that was compared with an estimate."""
    findings = {finding.id: finding for finding in judge(evidence)}
    waiting = set()
    for name, finding in findings.items():
        if finding.ratio is not None and name not in _OF_THE_TRUTH_ALONE:
            findings[name] = replace(finding, verdict=Verdict.UNDECIDED, detail=_UNPROVED)
            if finding.verdict != Verdict.VIOLATED:
                waiting.add(name)

    setting, true_kernel = _ball_setting(evidence), evidence.truth.model.kernel
    for exact in (False, True) if allows_exact else (False,):
        if setting is None or not waiting:
            break
        ball = solve_setting(setting, exact=exact)
        proved = evidence.gather(ball, true_kernel, 1e-8, evidence.starts, evidence.seed)
        for found in judge(proved):
            if found.id in waiting and found.verdict == Verdict.HOLDS:
                findings[found.id] = replace(found, ratio=findings[found.id].ratio)
                waiting.remove(found.id)
    return tuple(findings.values())


def _ball_setting(evidence: Evidence) -> Setting | None:
    """The problem of the enclosing ball, or None if that cannot reach all that the set can."""
    balls = evidence.balls
    rewards, kernel = balls.reach.rewards, balls.model.kernel
    # Intervals may leave the model's own listing, so the ball goes wherever rewards are known.
    listed_only = not rewards.is_complete
    if isinstance(rewards, ListedRewards) and listed_only:
        listing = rewards.listing
        if (kernel.find(listing.row, listing.successor) < 0).any():
            return None
    balls = replace(balls, reach=replace(balls.reach, listed_only=listed_only))
    return Setting(balls.model, balls, horizon=evidence.robust.setting.horizon)
