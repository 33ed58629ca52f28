"""Results or visits as a pandas DataFrame."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from glaucoscope.batch.cohort import EYE_COLUMNS, VISIT_COLUMNS, ScreenedEye, ScreenedVisit
from glaucoscope.core.errors import need_extra
from glaucoscope.core.result import Result
from glaucoscope.io.records import COLUMNS, flatten

if TYPE_CHECKING:
    from pandas import DataFrame

_TYPES = {float: "float64", int: "Int64", bool: "boolean"}  # each of which can hold a null


def to_dataframe(items: Iterable[Result | ScreenedEye | ScreenedVisit]) -> DataFrame:
    """A row for each result, eye or visit, with the columns of the CSV output."""
    need_extra("pandas", "pandas")
    from pandas import DataFrame

    frame = DataFrame([flatten(item.to_dict()) for item in items])
    grouped = EYE_COLUMNS if "eye" in frame else VISIT_COLUMNS
    columns = grouped if "images" in frame else COLUMNS
    frame = frame.reindex(columns=list(dict.fromkeys([*columns, *frame.columns])))
    return frame.astype({name: _TYPES[kind] for name, kind in columns.items() if kind in _TYPES})
