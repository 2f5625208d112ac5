"""Arguments that several commands share. Each group's fields become options of their own."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from cyclopts import Group, Parameter

from wych.columns.options import ColumnOptions
from wych.read.options import ReadOptions
from wych.runtime.options import (
    LabelOptions,
    LiveOptions,
    ModelOptions,
    OutputOptions,
    PredictionOptions,
    RecordOptions,
    Request,
)


def _flattened(title: str) -> Parameter:
    return Parameter(name="*", group=Group.create_ordered(title))


File = Annotated[str, Parameter(name="FILE")]
Outputs = Annotated[OutputOptions | None, _flattened("Outputs")]
Predictions = Annotated[PredictionOptions | None, _flattened("Outputs")]
Labels = Annotated[LabelOptions | None, _flattened("Labels")]
Model = Annotated[ModelOptions | None, _flattened("Model")]
Columns = Annotated[ColumnOptions | None, _flattened("Columns")]
Reading = Annotated[ReadOptions | None, _flattened("Reading"), Parameter(negative_bool="no-")]


def request_of(**arguments: Any) -> Request:
    """Gather a command's arguments, in which a group is None if none of its options was given."""
    return Request(**{name: value for name, value in arguments.items() if value is not None})


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Live(LiveOptions):
    records: Annotated[RecordOptions, _flattened("Records")] = field(default_factory=RecordOptions)
    model: Annotated[ModelOptions, _flattened("Model")] = field(default_factory=ModelOptions)
    columns: Annotated[ColumnOptions, _flattened("Columns")] = field(default_factory=ColumnOptions)
