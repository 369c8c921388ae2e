"""Building models, and the one clear error for each kind of bad input."""

from fractions import Fraction as F

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array

from lpmdp import (
    MDP,
    InputError,
    Intervals,
    Wasserstein,
    evaluate,
    load,
    solve,
)

LAWS = [[[0.5, 0.5, 0], [1, 0, 0]], [[0, 0.1, 0.9], [1, 0, 0]], [[0, 0, 1], [0.3, 0.7, 0]]]
REWARDS = [[0, 1], [2, 0.5], [3, -1]]


def model(laws=LAWS, rewards=REWARDS, discount=0.9, **settings):
    return MDP(laws, rewards, discount, **{"states": [0, 1, 2], **settings})


def changed(array, index, value):
    copy = np.array(array, float)
    copy[index] = value
    return copy


def exact_value(problem, ball=None):
    return list(solve(problem, ball or Wasserstein("1/3"), exact=True).value)


def test_every_way_in_gives_the_same_model():
    flat = np.reshape(LAWS, (6, 3))
    others = [
        model(csr_array(flat)),
        model(coo_array(flat)),
        model(np.array(LAWS, np.float32)),
        model([[[F(str(p)) for p in law] for law in laws] for laws in LAWS], discount=F(9, 10)),
        model(rewards=np.repeat(np.array(REWARDS)[:, :, None], 3, axis=2)),
        model(model().kernel),
        MDP.from_functions(
            range(3),
            range(2),
            lambda x, a: dict(enumerate(LAWS[x][a])),
            lambda x, a, y: REWARDS[x][a],
            "0.9",
        ),
    ]
    for other in others:
        assert exact_value(other) == exact_value(model())


def test_every_spelling_of_one_metric_gives_the_same_answer():
    names = model(states=["a", "b", "c"])
    metrics = [
        "index",
        nx.path_graph("abc"),
        [[0, 1, 2], [1, 0, 1], [2, 1, 0]],
        lambda x, y: abs(ord(x) - ord(y)),
    ]
    for metric in metrics:
        assert exact_value(names, Wasserstein("1/3", metric=metric)) == exact_value(model())
    # Some action joins each two of these states.
    joined, apart = (Wasserstein("1/3", metric=metric) for metric in ("graph", "discrete"))
    assert exact_value(names, joined) == exact_value(names, apart) != exact_value(model())


def test_every_spelling_of_the_radii_gives_the_same_answer():
    table = [[0.1, 0.2], [0.3, 0], [1, 2]]
    mapping = {(x, a): table[x][a] for x in range(3) for a in range(2)}
    values = [
        exact_value(model(), Wasserstein(radius))
        for radius in (table, mapping, lambda x, a: table[x][a])
    ]
    assert values[0] == values[1] == values[2] != exact_value(model(), Wasserstein(2))


def test_a_model_does_not_follow_later_changes_to_its_arrays():
    laws, rewards = np.array(LAWS), np.array(REWARDS)
    built = model(laws, rewards)
    laws[:], rewards[:] = 1 / 3, 0
    assert exact_value(built) == exact_value(model())


def test_rows_that_nearly_sum_to_one_are_rescaled_and_reported():
    thirds = model(np.full((3, 2, 3), 0.333333), discount=0.999)
    assert "6 (state, action)" in thirds.notes[0]
    assert "Rescaled" in repr(solve(thirds))
    assert exact_value(thirds) == exact_value(model(np.full((3, 2, 3), F(1, 3)), discount=0.999))
    assert solve(thirds).value == pytest.approx(
        np.array(solve(thirds, exact=True).value, float), abs=1e-8
    )


def test_a_large_integer_beside_a_float_stays_exact():
    solution = solve(MDP([[[1, 0]], [[0, 1]]], [[10**17 + 1], [0.5]], 0.5), exact=True)
    assert solution.value[0] == 2 * 10**17 + 2


@pytest.mark.parametrize(
    ("rule", "filled"), [(7, [7, 7, 7]), ("worst", [1, 1, 1]), ("destination", [3, 1, 5])]
)
def test_rules_for_unlisted_rewards(rule, filled):
    laws = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]])
    rewards = np.array([[3, 2, 0], [0, 1, 5], [0, 4, 6]])
    listed = model(csr_array(laws), csr_array(rewards))
    complete = model(laws[:, None], np.where(laws > 0, rewards, filled)[:, None])
    assert exact_value(listed, Wasserstein(1, unlisted_reward=rule)) == exact_value(
        complete, Wasserstein(1)
    )
    assert solve(listed).value == pytest.approx(solve(complete).value)
    with pytest.raises(InputError, match="--support listed"):
        solve(listed, Wasserstein(1))


def test_a_stated_rule_overrides_rewards_that_would_extend():
    filled = np.where(np.array(LAWS) > 0, np.array(REWARDS)[:, :, None], -9)
    assert exact_value(model(), Wasserstein(1, unlisted_reward=-9)) == exact_value(
        model(rewards=filled), Wasserstein(1)
    )


def with_metric(metric):
    return solve(model(), Wasserstein(1, metric=metric))


BAD = {
    "state 1, action 0: the probabilities sum to 0.9": lambda: model(changed(LAWS, (1, 0, 1), 0)),
    "state 0, action 1, next state 2: the probability is nan": lambda: model(
        changed(LAWS, (0, 1, 2), np.nan)
    ),
    "the probability is -0.5": lambda: model(changed(LAWS, (0, 1), [1.5, -0.5, 0])),
    "state 2, action 0: no next state": lambda: model(changed(LAWS, (2, 0), 0)),
    "state 1, action 1: the reward or cost is nan": lambda: model(
        rewards=changed(REWARDS, (1, 1), np.nan)
    ),
    "np.transpose": lambda: model(np.swapaxes(LAWS, 0, 1)),
    "the rewards have shape": lambda: model(rewards=[1, 2]),
    "differ in length": lambda: model(rewards=[[1], [1, 2], [3]]),
    "state 1 is listed twice": lambda: model(states=[0, 1, 1.0]),
    r"state \(0, 1\) is listed twice": lambda: model(states=np.array([[0, 1], [1, 0], [-0.0, 1]])),
    "vectors of different lengths": lambda: model(states=[(0, 1), (1,), (2, 2)]),
    "3 states but 2 are listed": lambda: model(states=[0, 1]),
    "the discount is 1": lambda: solve(model(discount=1)),
    "the discount is 0": lambda: model(discount=0),
    "the discount is nan": lambda: model(discount=float("nan")),
    "unknown sense": lambda: model(sense="maximum"),
    "terminal: unknown state 5": lambda: model(terminal=[5]),
    "state 1 has no action": lambda: model(allowed=[[1, 1], [0, 0], [1, 0]]),
    "the radius is -1": lambda: Wasserstein(-1),
    "state 2, action 1: the radius is -1": lambda: solve(
        model(), Wasserstein(changed(np.ones((3, 2)), (2, 1), -1))
    ),
    "the order is 0.5": lambda: Wasserstein(1, 0.5),
    "needs a ground metric": lambda: solve(model(states=None), Wasserstein(1)),
    "Did you mean 'manhattan'": lambda: with_metric("manhatten"),
    "triangle inequality": lambda: with_metric([[0, 1, 3], [1, 0, 1], [3, 1, 0]]),
    "symmetric": lambda: with_metric([[0, 1, 2], [1, 0, 1], [1, 1, 0]]),
    "positive and finite": lambda: with_metric([[0, 0, 1], [0, 0, 1], [1, 1, 0]]),
    "0 from a state to itself": lambda: with_metric(np.ones((3, 3))),
    "no path joins states 0 and 2": lambda: with_metric(nx.path_graph(2)),
    "has length -1": lambda: with_metric(nx.Graph([(0, 1, {"weight": -1}), (1, 2)])),
    "too close together": lambda: solve(model(states=[0, 1, 1 + F(1, 10**20)]), Wasserstein(1)),
    "unknown back end": lambda: solve(model(), backend="gpu"),
    "no solver 'simplex'": lambda: solve(model(), Wasserstein(1), solver="simplex"),
    "the tolerance is 0": lambda: solve(model(), tolerance=0),
    "action replace is not allowed in state 0": lambda: evaluate(
        load("machine-replacement"), ["replace"] * 4
    ),
    "state 1: the probabilities are 0.5, 0.6": lambda: evaluate(model(), [0, [0.5, 0.6], 0]),
    "one entry for each of the 3 states": lambda: evaluate(model(), [0, 0]),
    "Did you mean 'coins'": lambda: load("coin-toss", coin=3),
    "`bias` is 2": lambda: load("coin-toss", bias=2),
    "the ball is 0.5": lambda: model(ball=0.5),
    "another order": lambda: solve(model(ball=Wasserstein(1, 2)), Wasserstein()),
    "`max_iterations` is": lambda: solve(model(), max_iterations="a"),
    "rows of `allowed` differ": lambda: model(allowed=[[1], [1, 1], [1, 0]]),
    "as an exponent": lambda: Wasserstein("1e999999999"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with pytest.raises(InputError, match=message):
        BAD[message]()


def test_data_frames_are_read_by_their_labels():
    import pandas as pd

    states, actions = ["low", "mid", "high"], ["wait", "fix"]
    laws = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2))
    rewards = pd.DataFrame([[1, 2], [3, 5], [8, 13]], states, actions)
    allowed = pd.DataFrame([[True, False], [True, True], [False, True]], states, actions)
    distance = pd.DataFrame([[0, 1, 4], [1, 0, 3], [4, 3, 0]], states, states)

    def value(form):
        model = MDP(laws, form(rewards), 0.5, states=states, actions=actions, allowed=form(allowed))
        return solve(model, Wasserstein(0.5, metric=form(distance))).value.tolist()

    assert value(lambda table: table.sort_index().sort_index(axis=1)) == value(np.asarray)


def test_labels_that_do_not_fit_are_never_read_by_position():
    import pandas as pd

    laws, numbers = np.full((2, 1, 2), 0.5), [[1], [2]]
    with pytest.raises(InputError, match="label 'hihg'"):
        MDP(laws, pd.DataFrame(numbers, ["hihg", "low"]), 0.5, states=["low", "high"])
    with pytest.raises(InputError, match="could be the states or mere numbering"):
        MDP(laws, pd.DataFrame(numbers), 0.5, states=[1, 0])
    named = MDP(laws, pd.DataFrame(numbers).rename_axis("state"), 0.5, states=[1, 0])
    unnamed = MDP(laws, pd.DataFrame(numbers, ["b", "a"], ["wait"]), 0.5)
    assert solve(named).value == pytest.approx([3.5, 2.5])
    assert solve(unnamed).value == pytest.approx([2.5, 3.5])


def test_a_mask_of_terminal_states_is_read_by_its_labels():
    import pandas as pd

    mask = pd.Series({"end": True, "run": False})
    model = MDP(np.full((2, 1, 2), 0.5), [[1], [0]], 0.5, states=["run", "end"], terminal=mask)
    assert model.terminal == ("end",)


def test_a_model_of_terminal_states_has_a_worst_reward():
    model = MDP([[[1]]], [[3]], 0.5, states=[0], terminal={0: 0})
    assert solve(model, Wasserstein(1, unlisted_reward="worst")).value.tolist() == [0]


def test_a_sparse_reward_lists_its_transition():
    rewards = np.array([[1, -100], [0, 1]])
    ball = Wasserstein(0.1, unlisted_reward=0)
    sparse = solve(MDP(csr_array(np.eye(2)), csr_array(rewards), 0.5, states=[0, 1]), ball)
    dense = solve(MDP(np.eye(2)[:, None], rewards[:, None], 0.5, states=[0, 1]), ball)
    assert sparse.value == pytest.approx(dense.value)


def test_a_model_of_intervals_has_a_listing_and_no_kernel():
    model = Intervals([[[0.2, 0.3]], [[0, 1]]], [[[0.7, 0.8]], [[0, 1]]]).model([[1], [0]], 0.5)
    assert model.replace(name="copy").listing.successor.tolist() == [0, 1, 1]
    with pytest.raises(InputError, match="only intervals"):
        _ = model.kernel


@pytest.mark.parametrize("columns", [[0, 1, 1], [1, 0, 1]])
def test_a_sparse_matrix_is_neither_changed_nor_kept(columns):
    masses = [1 - 0.7, 0.7, 1]
    given = csr_array((masses, columns, [0, 2, 3]), (2, 2))
    built = MDP(given, [[1], [2]], 0.9)
    assert given.data.tolist() == masses and given.indices.tolist() == columns
    given.data[:], given.indices[:] = 0, 0
    assert built.kernel.law(0, 0) == {columns[0]: 0.3, columns[1]: 0.7}


@pytest.mark.parametrize("column", [2, -1])
def test_a_column_outside_a_sparse_matrix_is_refused(column):
    with pytest.raises(InputError, match="Number the states from 0 to 1"):
        MDP(csr_array(([1.0, 1.0], [1, column], [0, 1, 2]), (2, 2)), [[1], [2]], 0.9)


@pytest.mark.parametrize("wrong", [np.nan, -np.inf])
@pytest.mark.parametrize("place", [0, 1])
def test_every_block_of_a_long_array_is_checked(place, wrong):
    arrays = np.full((2, 400, 2, 400), 1 / 400)
    arrays[place, 300, 1, 7] = wrong
    with pytest.raises(InputError, match=f"state 300, action 1, next state 7: .* is {wrong}"):
        MDP(*arrays, 0.9)


def test_replace_reads_rewards_and_kernels_as_the_constructor_does():
    laws = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[0, 0.5, 0.5], [1, 0, 0]], [[0, 0, 1]] * 2])
    settings = {"allowed": [[1, 1], [1, 0], [1, 1]], "terminal": {"c": 5}, "states": list("abc")}
    model, table = MDP(laws, np.ones(3), 0.5, **settings), np.arange(18).reshape(3, 2, 3)
    for rewards in [[1, 2], [3, 4], [0, 0]], table, csr_array(table.reshape(6, 3)):
        found = model.replace(kernel=laws[:, ::-1], rewards=rewards)
        wanted = MDP(laws[:, ::-1], rewards, 0.5, **settings)
        assert solve(found).value.tolist() == solve(wanted).value.tolist()
    with pytest.raises(InputError, match="the rewards have shape"):
        model.replace(rewards=[[1]])


def test_new_rewards_leave_a_noise_and_intervals_in_place():
    shop = MDP.from_dynamics(range(2), [0], {0: 0.5, 5: 0.5}, lambda x, a, w: x, max, 0.5)
    bounded = Intervals(np.zeros((2, 1, 2)), np.eye(2)[:, None]).model([0, 0], 0.5)
    for model in shop, bounded:
        changed = model.replace(rewards=[[1], [2]])
        assert changed.listing is model.listing
        assert solve(changed).value == pytest.approx([2, 4])
        with pytest.raises(InputError, match="need shape"):
            model.replace(rewards=np.arange(4).reshape(2, 1, 2))
