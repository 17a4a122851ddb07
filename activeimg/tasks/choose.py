"""The task that a configuration describes."""

from activeimg.agents.agent import Agent
from activeimg.agents.policies import FixedPolicy
from activeimg.agents.value_policies import SupportedPolicy, ValuePolicy
from activeimg.errors import UserError
from activeimg.tasks.base import Task
from activeimg.tasks.custom import CustomTask, check_own_parts
from activeimg.tasks.endoscope import EndoscopeTask
from activeimg.tasks.leds import LedTask
from activeimg.tasks.own_reward import use_own_reward
from activeimg.tasks.patches import PatchTask
from activeimg.tasks.settings import TaskConfig
from activeimg.tasks.summary import DataSummary


def new_task(config: TaskConfig, summary: DataSummary) -> Task:
    kinds = {"patches": PatchTask, "leds": LedTask, "endoscope": EndoscopeTask}
    check_own_parts(config)
    task = (CustomTask if config.custom.sensor else kinds[config.sensor.kind])(config, summary)
    use_own_reward(task)
    return task


def new_agent(task: Task, learner: str) -> Agent:
    """An untrained agent, with the kind of policy that a learner trains."""
    agent = task.new_agent()
    if learner in ("a2c", "a3c") or isinstance(agent.policy, ValuePolicy):
        return agent
    if not isinstance(agent.policy, FixedPolicy):
        raise UserError(f"{learner} needs looks to choose, each from a set. Use a2c, a3c.")
    if learner == "dqn":
        agent.policy = ValuePolicy(agent.policy)
    elif learner == "offline":
        agent.policy = SupportedPolicy(agent.policy)
    return agent
