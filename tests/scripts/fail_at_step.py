"""The command line, with a failure in the training step that is its first argument."""

import sys

from activeimg.cli.main import main
from activeimg.learners.base import Learner


def fail(self, *_):
    if self.global_step == int(sys.argv[1]) - 1:
        raise OSError("Interrupted")


Learner.on_train_batch_start = fail
sys.exit(main(sys.argv[2:]))
