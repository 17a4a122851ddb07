import numpy as np
import pytest

from activeimg import UserError, mdp
from activeimg.data.signpost import CORNERS, HINTS, SIGNPOST, layouts
from activeimg.tasks.signpost import signpost_mdp, solve_signpost


def test_looking_ahead_wins_and_greed_stops_at_one_hint():
    values = solve_signpost()
    assert (values["optimal"], values["greedy"]) == pytest.approx((1, 0.7))
    assert 0.5 < values["random"] < values["greedy"]
    assert solve_signpost(budget=1)["optimal"] == pytest.approx(0.7)


def test_the_signpost_gains_nothing_yet_is_the_only_best_first_look():
    process = signpost_mdp()
    assert process.rewards[0, SIGNPOST] == pytest.approx(0)
    assert process.rewards[0, list(HINTS)] == pytest.approx(0.2)
    assert process.rewards[0, list(CORNERS)] == pytest.approx(0.125)
    policy = mdp.value_iteration(process).policy
    assert policy[0, SIGNPOST] == 1
    for pointed, corner in enumerate(CORNERS):
        assert policy[process.histories.index({(SIGNPOST, pointed)}), corner] == 1


def test_one_look_is_worth_what_counting_gives():
    random = np.random.default_rng(0)
    outcomes, labels = random.integers(3, size=(40, 5)), random.integers(4, size=40)
    process = mdp.AcquisitionMDP(outcomes, labels, np.full(40, 1 / 40), budget=1)
    right = [sum(np.bincount(labels[x == k]).max() for k in range(3)) for x in outcomes.T]
    assert process.prior_accuracy + process.rewards[0] == pytest.approx(np.divide(right, 40))


def test_a_budget_past_the_actions_is_refused():
    with pytest.raises(UserError, match="1 to 9"):
        mdp.AcquisitionMDP(*layouts(), budget=10)
