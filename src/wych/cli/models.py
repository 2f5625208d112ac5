"""`wych models`."""

from wych.models.catalogue import CATALOGUE


def models() -> None:
    """List the models that `--model` takes, with their papers and the defaults that `--set` changes."""
    import json
    import textwrap

    from wych.models.build import learner_class, parameters_of
    from wych.models.protocol import Task

    every_task: list[Task] = ["classification", "regression"]
    for name, entry in CATALOGUE.items():
        tasks = [task for task in every_task if getattr(entry, task)]
        defaults = parameters_of(learner_class(name, tasks[0])).items()
        settings = " ".join(f"{key}={json.dumps(value)}".replace('"', "") for key, value in defaults)
        lines = [entry.paper, ", ".join(tasks), *textwrap.wrap(settings, 88)]
        print(f"{name:<11} {entry.summary}", *(" " * 12 + line for line in lines if line), "", sep="\n")
