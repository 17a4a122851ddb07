"""Finite Markov chains and decision processes, and their exact solvers. It needs no torch."""

from activeimg.mdp.chains import MarkovChain
from activeimg.mdp.examples import anaemia_dosing, grid_world, weather
from activeimg.mdp.histories import AcquisitionMDP
from activeimg.mdp.process import FiniteMDP
from activeimg.mdp.q_learning import q_learning
from activeimg.mdp.solvers import Solution, evaluate_policy, policy_iteration, value_iteration

__all__ = [
    "AcquisitionMDP",
    "FiniteMDP",
    "MarkovChain",
    "Solution",
    "anaemia_dosing",
    "evaluate_policy",
    "grid_world",
    "policy_iteration",
    "q_learning",
    "value_iteration",
    "weather",
]
