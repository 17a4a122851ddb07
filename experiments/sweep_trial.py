"""One trial of sweep.yaml: `activeimg train` with the arguments of `wandb agent`.

The agent cannot put a trial's id in its command, so the trial's folder is named here.
"""

import os
import re
import sys
from pathlib import Path

from activeimg.cli.main import main

if __name__ == "__main__":
    out = Path("runs", f"sweep-{os.environ['WANDB_SWEEP_ID']}", os.environ["WANDB_RUN_ID"])
    # The agent writes values as Python does, and of those YAML misreads only None.
    arguments = [re.sub(r"^(--[\w.]+)=None$", r"\1=null", argument) for argument in sys.argv[1:]]
    # A trial that W&B queues again keeps its id, and so continues.
    sys.exit(main(["train", *arguments, f"--out={out}", "--wandb", "--resume"]))
