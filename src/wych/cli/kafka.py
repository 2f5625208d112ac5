"""`wych kafka`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from wych.cli.options import Columns, Model, Records
from wych.cli.terminal import say
from wych.connect.kafka.options import KafkaOptions
from wych.errors import import_extra
from wych.live.options import LiveOptions


def kafka(
    *,
    topics: Annotated[KafkaOptions, Parameter(name="*")],
    checkpoint: Path,
    probabilities: bool = False,
    checkpoint_every: float = 5,
    records: Records = None,
    model: Model = None,
    columns: Columns = None,
) -> None:
    """Predict the rows of a Kafka topic, and learn from their labels. Each message is one JSON object.

    Parameters
    ----------
    checkpoint
        The folder in which the job and its offsets live. The same command resumes it.
    probabilities
        Add each class's probability to the predictions.
    checkpoint_every
        The least seconds between checkpoints. The default is 5.
    """
    options = LiveOptions.of(checkpoint, checkpoint_every, probabilities, records, model, columns)
    import_extra("wych.connect.kafka.bridge", "kafka").run(options, topics, say)
