"""The agent, and its regret by enumeration and by Monte Carlo."""

import itertools
import json
import math
from fractions import Fraction as F
from pathlib import Path

import numpy as np
import pytest
from delegation_oracles import Plain, random_plain, truncated
from helpers.delegation import DOORS, LEFT, RIGHT, doors_document, gamble, walk

import lpmdp
from lpmdp import MDP, InputError, delegation
from lpmdp.delegation import beliefs, simulation, values
from lpmdp.delegation.agent import trace
from lpmdp.delegation.evaluation import Evaluation
from lpmdp.delegation.routine import AGENT
from lpmdp.markov import chain
from lpmdp.markov.elimination import TooLargeError

DEFAULT_DOORS = delegation.load("doors")


def test_regret_on_the_doors_exactly():
    result = delegation.evaluate(DOORS, exact=True)
    for figures in (result.agent.mean, *result.agent.each):
        assert figures[:4] == (F(9, 110), 2, 0, F(9, 11))
    assert result.baseline.mean[2:4] == (F(1, 2), F(9, 20))
    assert result.advisor.mean[:4] == (F(9, 20), math.inf, 0, F(9, 20))


@pytest.mark.parametrize(
    ("power", "agent", "baseline"), [(2, 0.0497, 0.337), (4, 0.0184, 0.298), (8, 0.0016, 0.254)]
)
def test_regret_on_the_ring(power, agent, baseline):
    result = delegation.evaluate(delegation.load("ring", discount=1 - F(1, 10**power)))
    assert result.agent.method == "enumeration"
    assert (round(result.regret, 4), round(result.baseline.mean.regret, 3)) == (agent, baseline)


def test_regret_on_the_lock():
    result = delegation.evaluate(delegation.load("lock"))
    assert (result.problem.period, result.problem.tau.high) == (4144, 65)
    assert round(result.trap_probability, 5) == 0.00675
    assert round(result.advisor.mean.trap_probability, 4) == 0.9999


def test_the_lock_merges_only_strings_that_behave_alike():
    length, slip = 4, F(1, 50)
    strings = ["".join(bits) for n in range(5) for bits in itertools.product("01", repeat=n)]

    def law(text, action):
        if text in ("won", "lost"):
            return {text: 1}
        if len(text) == length and action != "erase":
            return {"won" if text == "0000" else "lost": 1}
        return {text[:-1] if action == "erase" else text + action: 1 - slip, "lost": slip}

    merged = delegation.load("lock", length=length, slip=slip)
    states, actions = [*strings, "won", "lost"], ["0", "1", "erase"]
    whole = MDP.from_functions(
        states, actions, law, lambda x, *_: int(x != "lost"), merged.discount
    )
    submits = {text: F(1, 4) if text == "0000" else slip for text in strings if len(text) == length}
    advisor = [[submits[x], 0, 1 - submits[x]] if x in submits else [F(1, 3)] * 3 for x in states]
    value = lpmdp.evaluate(whole, advisor, exact=True).value[0] * (1 - merged.discount)
    assert Evaluation(merged, exact=True).advisor.each[0].utility == value


@pytest.mark.parametrize("strategy", ["agent", "idealised", "baseline"])
@pytest.mark.parametrize("seed", range(12))
def test_enumeration_agrees_with_the_tree_of_histories(seed, strategy):
    plain, steps = random_plain(seed, count=2 + seed % 2), 5
    found = Evaluation(plain.problem(), exact=True).performance(strategy)
    floats = Evaluation(plain.problem()).performance(strategy)
    assert floats.mean == pytest.approx([float(x) for x in found.mean], abs=1e-12)
    for truth, figures in enumerate(found.each):
        early = truncated(plain, truth, strategy, steps)
        for whole, part in zip(figures[3:], early, strict=True):
            assert 0 <= whole - part <= plain.discount**steps


@pytest.mark.parametrize("power", [12, 20, 50])
def test_floats_stay_accurate_near_a_discount_of_one(power):
    discount = 1 - F(1, 10**power)
    ring = delegation.load("ring", size=3, discount=discount, eta="1/8", period=3)
    for problem in ring, DOORS.replace(discount=discount):  # The doors' regret is about 1 − γ.
        exact, floats = (delegation.evaluate(problem, exact=flag).agent for flag in (True, False))
        assert floats.mean == pytest.approx([float(x) for x in exact.mean], rel=1e-10, abs=0)


def test_a_tiny_trap_probability_is_printed():
    rare = F(1, 10**20)
    hypothesis = delegation.Hypothesis(gamble(1 - rare), [1, 0, 0], [1, 0, 0], lost=[2])
    assert "1e-20" in str(delegation.evaluate(delegation.Problem([hypothesis])))


def test_a_fall_is_certain_however_long_it_takes():
    hypothesis = delegation.Hypothesis(walk([F(99, 100)] * 210, [0] * 210), [0] * 210, lost=[0])
    problem = delegation.Problem([hypothesis], start=209)
    assert delegation.evaluate(problem).trap_probability == 1


def test_the_idealised_agent_never_falls():
    result = delegation.evaluate(delegation.load("ring"))
    assert result.idealised.mean.trap_probability == 0 < result.trap_probability


@pytest.mark.parametrize(
    "problem",
    [
        DOORS,
        delegation.load("ring"),
        delegation.load("ring", discount="0.99999999", eta="1/10"),
        delegation.load("lock", length=3),
        *(random_plain(seed, 3, discount=F(4, 5)).problem() for seed in range(4)),
    ],
    ids=lambda problem: problem.name,
)
def test_monte_carlo_agrees_with_enumeration(problem):
    solved, sampled = Evaluation(problem), Evaluation(problem, method="monte-carlo", runs=4000)
    for strategy in "agent", "idealised", "baseline":
        truth, estimate = solved.performance(strategy), sampled.performance(strategy)
        for value, (low, high) in zip(truth.mean, estimate.interval, strict=True):
            assert low - 1e-12 <= value <= high + 1e-12 or value == math.inf
        assert np.ptp(estimate.interval.regret) < 0.05


def test_a_cut_off_run_widens_the_interval():
    sampled = delegation.evaluate(DOORS, method="monte-carlo", runs=2000, horizon=1).agent
    low, high = sampled.interval.regret
    assert low <= 9 / 110 <= high
    assert high - low > 0.9
    assert "had not settled after 1 step" in sampled.account
    assert sampled.interval.delegations[0] <= 2 <= sampled.interval.delegations[1]
    ring = delegation.load("ring")
    low, high = Evaluation(ring, method="monte-carlo", horizon=1).baseline.interval.trap_probability
    assert low + 0.1 < Evaluation(ring).baseline.mean.trap_probability <= high


def test_runs_settle_though_two_hypotheses_are_never_told_apart():
    problem = delegation.Problem([LEFT, LEFT, RIGHT], discount=1 - F(1, 10**9))
    sampled = delegation.evaluate(problem, method="monte-carlo", runs=2000).agent
    assert "settled" not in sampled.account
    assert sampled.interval.regret[1] < 0.01


def test_simulation_is_seeded_and_the_same_on_any_number_of_threads(monkeypatch):
    def regret(threads, seed):
        monkeypatch.setenv("LPMDP_THREADS", threads)
        problem = delegation.load("ring")
        return delegation.evaluate(problem, method="monte-carlo", seed=seed).regret

    assert regret("1", 3) == regret("2", 3) != regret("2", 4)


@pytest.mark.parametrize("seed", range(8))
def test_the_stepped_agent_takes_the_simulated_path(engine, seed):
    problem, record = delegation.load("ring"), np.zeros((1, simulation.STEPS + 1))
    simulation.Simulator(problem).run(AGENT, 1, np.random.default_rng(seed), record, 1)
    steps = itertools.islice(trace(problem, 1, seed), int(record[0, simulation.STEPS]))
    asked = [n for n, (_, decision) in enumerate(steps) if decision.delegated]
    assert len(asked) == record[0, simulation.DELEGATIONS] > 0
    assert sum(0.01 * 0.99**n for n in asked) == pytest.approx(record[0, simulation.SHARE])


def test_too_many_beliefs_mean_monte_carlo_but_never_for_exact(monkeypatch):
    monkeypatch.setattr(beliefs, "BELIEF_STATES", 50)
    problem = delegation.load("ring")
    assert "Monte Carlo" in delegation.evaluate(problem, runs=50).agent.account
    with pytest.raises(TooLargeError, match="too many to enumerate"):
        delegation.evaluate(problem, exact=True)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("share", [F(1, 3), F(3, 7), F(1, 9), F(7, 13)])
def test_a_belief_equal_to_eta_is_kept(exact, share):
    stay = [[[[1], [1]]]] * 2
    advisors, eta = [[[1, 0]], [[share, 1 - share]]], share / (1 + share)
    plain = Plain(stay, advisors, [[0], [1]], [0], F(1, 2), F(1, 4), eta, 1)
    agent = delegation.Agent(plain.problem(), exact=exact)
    for left in eta, 0:
        while not agent.act(0, lambda _: 0).delegated:
            agent.observe(0)
        agent.observe(0)
        assert agent.routine_belief[1] == pytest.approx(left)


def test_the_agent_names_who_forced_a_delegation():
    named = [
        delegation.Hypothesis(h.model, h.advisor, h.policy, name=name)
        for h, name in ((LEFT, "left"), (RIGHT, "right"))
    ]
    agent = delegation.Agent(delegation.Problem(named), exact=True)
    decision = agent.act(0, lambda _: 0)
    assert decision.delegated
    assert {*decision.objectors, *decision.supporters} == {"left", "right"}
    assert decision.supporters == (decision.sampled,)
    assert f"may be a trap under {decision.objectors[0]}" in decision.reason
    with pytest.raises(InputError, match="no outcome yet"):
        agent.act(0, lambda _: 0)
    agent.observe(1)
    assert agent.posterior == agent.routine_belief == {"left": 1, "right": 0}
    assert agent.act(1, advisor=None).action == 0
    agent.observe(0)  # No hypothesis allows this, so the posterior starts again.
    assert agent.posterior == {"left": F(1, 2), "right": F(1, 2)}


def test_the_delegate_command(cli):
    Path("mine.json").write_text(json.dumps(doors_document()))
    for source in "doors", "mine.json":
        settings = "--discount", 0.9, "--epsilon", "1/4", "--eta", "1/10", "--period", 1
        code, out, _ = cli("delegate", source, *settings, "--exact", "--json")
        data = json.loads(out)
        assert code == 0
        assert [data[key] for key in ("regret", "delegations", "trap_probability")] == [
            "9/110", "2", "0",
        ]  # fmt: skip
        assert data["baseline"]["trap_probability"] == "1/2"
    assert "may be a trap" in cli("delegate", "ring", "--trace", 3, "--truth", 2).out
    assert cli("delegate", "doors", "--set", "name=3").out.startswith("3: 2 hypotheses")
    assert cli("delegate", "doors", "--plot", "regret.svg").code == 0
    assert Path("regret.svg").stat().st_size > 5000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dors"], "Did you mean 'doors'?"),
        (["doors", "--eta", "0.6"], "between 0 and 1/2"),
        (["doors", "--epsilon", "x"], "not a finite number"),
        (["doors", "--set", "coins=2"], "unknown parameter"),
        (["doors", "--exact", "--method", "monte-carlo"], "cannot be exact"),
        (["doors", "--plot", "a.txt"], ".png"),
        (["lock", "--exact"], "too long"),
        (["lock", "--epsilon", "0.3"], "not above ε = 0.3"),
        (["absent.toml"], "cannot be read"),
        (["doors", "--trace", 2, "--method", "auto"], "--method has no effect"),
        (["doors", "--trace", 2, "--exact"], "--exact has no effect"),
        (["doors", "--exact", "--seed", 1], "--seed has no effect"),
        (["doors", "--method", "enumeration", "--runs", 9], "belong to Monte Carlo"),
        (["doors", "--set", "eta=0.1", "--eta", "0.2"], "given twice"),
    ],
)
def test_refusals_of_the_delegate_command(cli, arguments, message):
    code, out, err = cli("delegate", *arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_a_table_for_c2_takes_no_options_of_the_agent(cli):
    Path("guess.json").write_text(json.dumps({"prior": [0.5, 0.5], "outcome": [[1, 0], [0, 1]]}))
    assert cli("delegate", "guess.json", "--claims").code == 0
    assert "--eta has no effect" in cli("delegate", "guess.json", "--claims", "--eta", 0.1).err


@pytest.mark.parametrize("effort", [0, values.CHAIN_EFFORT], ids=["floats", "rationals"])
def test_a_huge_penalty_only_changes_the_scale(monkeypatch, effort):
    monkeypatch.setattr(values, "CHAIN_EFFORT", effort)
    penalty = 10**15

    def penalised(hypothesis):
        laws = hypothesis.model.kernel.toarray()
        rewards = np.column_stack([np.repeat([[0], [1], [0]], 3, axis=1), [-penalty] * 3])
        model = MDP(np.concatenate([laws, laws[:, 2:]], axis=1), rewards, 0.9)
        return delegation.Hypothesis(model, hypothesis.advisor, hypothesis.policy)

    left, right = map(penalised, DOORS.hypotheses)
    audit = delegation.audit(left.model)
    assert audit.traps == ((1,), (1,), ()) and not any(audit.undecided)
    assert audit.bias * penalty == pytest.approx([-1, 0, 0], abs=1e-9)
    assert audit.tau_enclosure[0] * penalty == pytest.approx(1)
    problem = delegation.Problem([left, right], epsilon="1/5", eta="1/10", period=1)
    result = delegation.evaluate(problem)
    assert result.regret * penalty == pytest.approx(9 / 110)
    assert result.advisor.mean.regret * penalty == pytest.approx(9 / 20)
    assert result.baseline.mean.trap_probability == pytest.approx(1 / 2)
    waiting = delegation.audit(left.model, [2, 0, 0]).valuation
    assert waiting.advantage.is_positive.tolist() == [True] + [False] * 11


def test_the_plot_shows_the_regrets_and_the_rate():
    agent, rate, *_ = delegation.plot_regret(delegation.load("doors"), [0.1, 0.01]).lines
    assert agent.get_ydata()[1] == pytest.approx(9 / 110)
    assert rate.get_ydata()[1] / rate.get_ydata()[0] == pytest.approx(10**0.25)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("load('lock', length=65)", "at most 64"),
        ("load('doors', discount='0.' + '9' * 99_000)", "too close to 1"),
        ("evaluate(d.load('doors', period=10**15), exact=True)", "would be too long"),
        ("verify_information([0] * 10**6, [])", "past the limit of 1,000"),
        (
            "evaluate(d.Problem([slow, slower], eta=1e-50), method='monte-carlo', "
            "runs=5_000_000, horizon=100_000)",
            "Use fewer --runs",
        ),
        ("audit(random_graph(30_000), [0] * 30_000)", "too large to solve"),
        ("audit(random_graph(6_000), [0] * 6_000, exact=True).value", "past the limit of 5,000"),
    ],
)
def test_delegation_past_a_limit_is_refused(refusal, code, message):
    setting = """
from scipy.sparse import csr_array
from lpmdp import delegation as d

def coin(heads):
    model = lpmdp.MDP([[[heads, 1 - heads]] * 2] * 2, [[0, 0], [1, 1]], 0.9)
    return d.Hypothesis(model, [[0.5, 0.5]] * 2, [int(heads > 0.5)] * 2)

def random_graph(size):
    source = np.repeat(np.arange(size), 4)
    target = np.random.default_rng(0).integers(size, size=4 * size)
    moves = csr_array((np.full(4 * size, 0.25), (source, target)), shape=(size, size))
    return lpmdp.MDP(moves, np.arange(size)[:, None], 0.9)

slow, slower = coin(0.5), coin(0.501)
"""
    assert message in refusal(f"{setting}\nd.{code}")


@pytest.mark.parametrize("how", [{"runs": 5_000_001}, {"horizon": 10**7 + 1}])
def test_runs_and_horizon_are_limited(how):
    with pytest.raises(InputError, match="must be at most"):
        delegation.evaluate(DEFAULT_DOORS, **how)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(beliefs, "BELIEF_MOVES"), (beliefs, "BELIEF_BITS"), (chain, "FLOAT_PRODUCTS")],
)
def test_past_a_cap_on_enumeration_the_default_is_monte_carlo(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    assert delegation.evaluate(DEFAULT_DOORS, runs=10).agent.method == "monte-carlo"
    with pytest.raises(InputError, match="too many"):
        delegation.evaluate(DEFAULT_DOORS, method="enumeration")


def noisy_doors(k, reward=lambda x, a, w: int(x == 1)):
    """The right door opens on two of the three outcomes, which have probability 3/4 together."""

    def next_state(x, a, w):
        return 2 if x == 2 or a == 1 - k else int(a == k and w < 2)

    noise = {0: F(1, 2), 1: F(1, 4), 2: F(1, 4)}
    return MDP.from_dynamics(range(3), range(3), noise, next_state, reward, 0.9)


def test_outcomes_of_a_noise_that_share_a_next_state_add_up():
    hypotheses = [
        delegation.Hypothesis(noisy_doors(k), [{k: 0.5, 2: 0.5}] * 3, [k] * 3) for k in (0, 1)
    ]
    problem = delegation.Problem(hypotheses, epsilon=0.25, eta=0.1, period=1)
    # As on the plain doors, where the regret is 9/110, but a door pays 3/4 of the time.
    assert delegation.evaluate(problem, exact=True).agent.mean[:3] == (F(3, 4) * F(9, 110), 2, 0)


def test_a_true_kernel_may_not_change_the_mean_reward_of_a_transition():
    model = noisy_doors(0, lambda x, a, w: w)
    hypothesis = delegation.Hypothesis(model.replace(true_kernel=model.kernel), [0] * 3)
    with pytest.raises(InputError, match="Let the next state determine the reward"):
        delegation.Problem([hypothesis])
