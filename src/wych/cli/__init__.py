"""The `wych` command. Each command imports what it needs as it runs, so that `--help` is quick."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import wych
from wych.cli.tuning import tune_process
from wych.errors import WychError
from wych.events.wording import printable

app = App(
    name="wych",
    help="Learn from data that keeps arriving and keeps changing.",
    version=wych.__version__,
    default_parameter=Parameter(negative_iterable=(), negative_bool=(), show_default=False),
    help_format="plaintext",  # Markdown takes a third of the time of `--help` to import.
    result_action="return_value",
)

# name: (home, the line in `wych --help`), in that order
COMMANDS = {
    "run": ("wych.cli.run:run", "Predict each row of a stream, then learn from it."),
    "demo": ("wych.cli.demo:demo", "Run on a generated stream with drift."),
    "inspect": ("wych.cli.inspect:inspect", "Show how a file is read, and each column's role."),
    "predict": ("wych.cli.predict:predict", "Score rows with a saved model, without learning."),
    "compare": ("wych.cli.compare:compare", "Run several models on one stream."),
    "serve": ("wych.cli.serve:serve", "Predict and learn over HTTP."),
    "kafka": ("wych.cli.kafka:kafka", "Predict and learn from Kafka topics."),
    "rollback": ("wych.cli.rollback:rollback", "Go back to an earlier checkpoint's model."),
    "models": ("wych.cli.models:models", "List the models, with their papers and parameters."),
    "reproduce": ("wych.cli.reproduce:reproduce", "Rerun the experiments of a paper."),
}

_ROW_COMMANDS = {"run", "predict", "inspect", "demo", "serve", "kafka"}

for _place, (_name, (_home, _help)) in enumerate(COMMANDS.items()):
    app.command(_home, name=_name, help=_help, sort_key=_place)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for anything that the user can put right."""
    if arguments is None and _ROW_COMMANDS.intersection(sys.argv[1:2]):
        tune_process()
    try:
        status = app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains as it exits.
        return 0
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (WychError, CycloptsError) as error:
        return _fail(str(error))
    return status or 0


def _fail(message: str) -> int:
    print(f"error: {printable(message)}", file=sys.stderr)
    return 2
