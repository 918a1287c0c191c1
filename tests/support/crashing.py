"""A job that takes its process down, as a gene that exhausts the memory would."""

import os

from crnlang.workflow.job import Job


class CrashingJob(Job):
    def attempt(self, task, workers=1):
        if task.label == "G1":
            os._exit(1)
        return super().attempt(task, workers)
