"""A table in ClickHouse's memory, by chDB: labels ``y``, scores ``s`` and perhaps ids ``g``."""

import json

import numpy as np
import pyarrow as pa

_TYPES = {"float": "Float32", "double": "Float64", "int64": "Int64", "string": "String"}


def load(session, clicks, scores, ids=None):
    columns = {"y": clicks.astype(np.uint8), "s": scores} | ({} if ids is None else {"g": ids})
    source = pa.table(columns)
    types = (f"{each.name} {_TYPES.get(str(each.type), 'UInt8')}" for each in source.schema)
    session.query(f"create or replace table t ({', '.join(types)}) engine = Memory")
    session.query("insert into t select * from Python(source)")


def first_value(session, query, *_):
    return json.loads(session.query(query, "JSONCompact").bytes())["data"][0][0]
