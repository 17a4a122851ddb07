"""Save a W&B workspace that lays out what activeimg logs. It needs wandb-workspaces.

python experiments/wandb_dashboard.py ENTITY [PROJECT]
"""

import argparse

import wandb_workspaces.reports.v2 as panels
from wandb_workspaces.workspaces import Section, Workspace

STEP = "trainer/global_step"


def dashboard(entity: str, project: str) -> Workspace:
    def curves(*keys: str) -> list[panels.LinePlot]:
        return [panels.LinePlot(title=key, x=STEP, y=[key]) for key in keys]

    def bars(*keys: str) -> list[panels.BarPlot]:
        return [panels.BarPlot(title=key, metrics=[key]) for key in keys]

    def media(*keys: str) -> list[panels.MediaBrowser]:
        return [panels.MediaBrowser(title=key, media_keys=[key]) for key in keys]

    sections = {
        "Final validation": [
            panels.LinePlot(
                title="Accuracy by step", x="by_step/acquisitions", y=["by_step/accuracy"]
            ),
            *bars("final/accuracy", "final/balanced_accuracy", "final/calibration_error"),
            *bars("final/early_stop/accuracy", "final/early_stop/mean_acquisitions"),
        ],
        "Training": [
            *curves("val/accuracy", "val/loss", "train/reward", "train/entropy"),
            *curves("train/accuracy", "train/loss", "train/episodes_per_second"),
        ],
        "Episodes": [
            *media("episodes/animation", "episodes/figure"),
            panels.WeavePanelSummaryTable(table_name="episodes/table"),
        ],
        "Figures": [
            *media("figures/accuracy", "figures/confusion", "figures/calibration"),
            *media("figures/looks", "figures/leds"),
        ],
        "Comparison": [
            panels.WeavePanelSummaryTable(table_name="comparison/verdict"),
            *media("comparison/accuracy"),
        ],
    }
    return Workspace(
        entity=entity,
        project=project,
        name="activeimg",
        sections=[Section(name=name, panels=x, is_open=True) for name, x in sections.items()],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entity")
    parser.add_argument("project", nargs="?", default="activeimg")
    print(dashboard(**vars(parser.parse_args())).save().url)
