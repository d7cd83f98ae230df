"""Events as CSV that a spreadsheet opens rightly, or as JSON Lines."""

import codecs
import csv
import io
import json
import re
from dataclasses import asdict, astuple, fields

from diabolo_jax.video.events import Event

CSV_HEADER = codecs.BOM_UTF8 + ",".join(each.name for each in fields(Event)).encode() + b"\r\n"
"""Without the mark, Excel takes the text for its own code page."""
NOT_TEXT = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20].*|\d[-+\d\s.,:/%eE]*", re.DOTALL)
"""What a spreadsheet would take for a formula, a number or a date."""


def csv_row(event: Event) -> bytes:
    cells = [f"'{x}" if isinstance(x, str) and NOT_TEXT.fullmatch(x) else x for x in astuple(event)]
    csv.writer(row := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return row.getvalue().encode(errors="backslashreplace")


def json_line(event: Event) -> bytes:
    return f"{json.dumps(asdict(event), ensure_ascii=False)}\n".encode(errors="backslashreplace")
