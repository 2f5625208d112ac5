"""Arguments that several commands share. Each group's fields become options of their own."""

from typing import Annotated

from cyclopts import Group, Parameter

from wych.columns.options import ColumnOptions
from wych.live.options import RecordOptions
from wych.read.options import ReadOptions
from wych.run.options import LabelOptions, ModelOptions, OutputOptions, PredictionOptions


def _flattened(title: str) -> Parameter:
    return Parameter(name="*", group=Group.create_ordered(title))


File = Annotated[str, Parameter(name="FILE")]
Outputs = Annotated[OutputOptions | None, _flattened("Outputs")]
Predictions = Annotated[PredictionOptions | None, _flattened("Outputs")]
Labels = Annotated[LabelOptions | None, _flattened("Labels")]
Records = Annotated[RecordOptions | None, _flattened("Records")]
Model = Annotated[ModelOptions | None, _flattened("Model")]
Columns = Annotated[ColumnOptions | None, _flattened("Columns")]
Reading = Annotated[ReadOptions | None, _flattened("Reading"), Parameter(negative_bool="no-")]
