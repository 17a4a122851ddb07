"""The task that a configuration describes."""

from activeimg.agents.agent import Agent
from activeimg.tasks.base import Task
from activeimg.tasks.leds import LedTask
from activeimg.tasks.patches import PatchTask
from activeimg.tasks.settings import TaskConfig
from activeimg.tasks.summary import DataSummary


def new_task(config: TaskConfig, summary: DataSummary) -> Task:
    return {"patches": PatchTask, "leds": LedTask}[config.sensor.kind](config, summary)


def new_agent(task: Task, learner: str) -> Agent:
    """An untrained agent, with the kind of policy that a learner trains."""
    return task.new_agent()
