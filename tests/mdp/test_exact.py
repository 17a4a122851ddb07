import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from activeimg import UserError, mdp

# Sutton and Barto's figure 4.1, for the random policy: after three backups, and in the limit
AFTER_THREE = [
    [0, -2.4, -2.9, -3],
    [-2.4, -2.9, -3, -2.9],
    [-2.9, -3, -2.9, -2.4],
    [-3, -2.9, -2.4, 0],
]
IN_THE_LIMIT = [[0, -14, -20, -22], [-14, -18, -20, -20], [-20, -20, -18, -14], [-22, -20, -14, 0]]
RANDOM_WALK = np.full((16, 4), 0.25)


def random_process(seed, discount):
    random = np.random.default_rng(seed)
    return mdp.FiniteMDP(
        random.dirichlet([0.5] * 4, (4, 3)), random.normal(size=(4, 3)), discount, [3]
    )


def test_the_weather_settles():
    assert mdp.weather().after([1, 0]) == pytest.approx([0.9, 0.1])
    assert mdp.weather().after([0, 1], steps=50) == pytest.approx([5 / 6, 1 / 6])
    assert mdp.weather().stationary() == pytest.approx([5 / 6, 1 / 6])
    assert mdp.MarkovChain([[0, 1], [1, 0]]).stationary() == pytest.approx([0.5, 0.5])


def test_the_grid_world_matches_the_textbook():
    world, values = mdp.grid_world(), np.zeros(16)
    for _ in range(3):
        values = world.bellman_expectation(values, RANDOM_WALK)
    assert np.allclose(values.reshape(4, 4), AFTER_THREE, atol=0.07)
    assert np.allclose(mdp.evaluate_policy(world, RANDOM_WALK).reshape(4, 4), IN_THE_LIMIT)


@pytest.mark.parametrize("solve", [mdp.value_iteration, mdp.policy_iteration])
def test_the_best_walk_is_the_shortest(solve):
    distances = np.add.outer(range(5), range(5))
    solution = solve(mdp.grid_world(5))
    assert np.allclose(solution.values, -np.minimum(distances, 8 - distances).ravel())
    assert solution.policy[1].tolist() == [0, 0, 1, 0]


@given(st.integers(0, 1000), st.floats(0, 0.9))
def test_both_solvers_find_the_best_of_all_policies(seed, discount):
    process = random_process(seed, discount)
    everything = itertools.product(range(3), range(3), range(3), [0])
    best = np.max([mdp.evaluate_policy(process, policy) for policy in everything], axis=0)
    for solution in (mdp.value_iteration(process), mdp.policy_iteration(process)):
        assert np.allclose(solution.values, best)
        assert np.allclose(mdp.evaluate_policy(process, solution.policy), best)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_a_backup_contracts_by_the_discount(seed, discount):
    process, (first, second) = (
        random_process(seed, discount),
        np.random.default_rng(seed).normal(size=(2, 4)),
    )
    gap = np.abs(process.bellman_optimality(first) - process.bellman_optimality(second)).max()
    assert gap <= discount * np.abs(first - second).max() + 1e-12


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "process", [mdp.grid_world(), mdp.anaemia_dosing()], ids=["grid", "anaemia"]
)
def test_q_learning_reaches_the_exact_values(process, seed):
    exact = mdp.value_iteration(process).values
    learned = mdp.q_learning(process, episodes=1500, max_steps=20, seed=seed)
    assert np.allclose(learned.max(axis=1), exact, atol=0.15)
    assert np.allclose(mdp.evaluate_policy(process, learned.argmax(axis=1)), exact, atol=0.1)


def test_a_dearer_drug_is_given_less():
    cheap, usual, dear = (
        mdp.value_iteration(mdp.anaemia_dosing(x)).policy.argmax(axis=1) for x in (0, 0.15, 5)
    )
    assert (cheap >= usual).all()
    assert usual.tolist() == [2, 2, 1, 0]
    assert not dear.any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: mdp.MarkovChain([[0.9, 0.2], [0.5, 0.5]]), "sum to one"),
        (lambda: mdp.MarkovChain(np.eye(2)).stationary(), "separate parts"),
        (lambda: mdp.FiniteMDP(np.ones((2, 3, 1)), np.ones((2, 3))), "shape"),
        (lambda: mdp.evaluate_policy(mdp.grid_world(), [0] * 16), "state 1 this policy never"),
        (lambda: mdp.evaluate_policy(mdp.grid_world(), [4] * 16), "from 0 to 3"),
        (
            lambda: mdp.value_iteration(mdp.anaemia_dosing(discount=1), max_iterations=50),
            "still change",
        ),
    ],
)
def test_a_process_without_an_answer_is_refused(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()


def test_the_manuals_example_prints_what_it_says(capsys):
    page = (Path(__file__).parents[2] / "docs" / "exact-methods.md").read_text(encoding="utf-8")
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"# (.*)", code)
