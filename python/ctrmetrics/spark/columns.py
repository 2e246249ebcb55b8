"""Picks the user's columns out of a DataFrame, under fixed names and in types that lose nothing."""

from pyspark.sql import Column, DataFrame, functions, types

LABEL, SCORE, WEIGHT, GROUP = "label", "score", "weight", "group"

# Decimals of this many digits stay distinct, and in order, as doubles.
_DOUBLE_DIGITS = 15
_TEXT = (types.StringType, types.CharType, types.VarcharType, types.BinaryType)
_MOMENTS = (types.DateType, types.TimestampType, types.TimestampNTZType)


def select(df: DataFrame, **names: str | None) -> tuple[DataFrame, dict[str, str]]:
    """Return the named columns, each called by its role, and the user's name for each role."""
    if not isinstance(df, DataFrame):
        raise TypeError(f"df must be a Spark DataFrame, not {type(df).__name__}")
    known, given, columns = df.columns, {}, []
    for role, name in names.items():
        if name is None and role == WEIGHT:
            continue
        if not isinstance(name, str):
            raise TypeError(f"{role} must be a column's name, not {type(name).__name__}")
        if name not in known:
            raise ValueError(f"there is no column {name!r} for the {role}, only {known}")
        if known.count(name) > 1:
            raise ValueError(f"{known.count(name)} columns are named {name!r}; select the {role}")
        given[role], at = name, known.index(name)
        convert = _as_ids if role == GROUP else _as_numbers
        columns.append(convert(functions.col(f"_{at}"), name, df.schema[at].dataType).alias(role))
    # By position, because Spark ignores the case of a name, and reads a dot as a path.
    return df.toDF(*(f"_{at}" for at in range(len(known)))).select(*columns), given


def _as_numbers(column: Column, name: str, kind: types.DataType) -> Column:
    if isinstance(kind, types.BooleanType):
        return column.cast("tinyint")
    if isinstance(kind, types.DecimalType) and kind.precision <= _DOUBLE_DIGITS:
        return column.cast("double")
    if isinstance(kind, types.NumericType):
        return column
    hint = ""
    if kind.simpleString() == "vector":
        hint = "; for the probability of a click, select vector_to_array(column)[1]"
    raise TypeError(f"column {name!r} must hold numbers, not {kind.simpleString()}{hint}")


def _as_ids(column: Column, name: str, kind: types.DataType) -> Column:
    """Equal ids get equal bits, so that Spark's hash, Arrow and the kernels agree on them."""
    if isinstance(kind, _TEXT):
        return column.cast("binary")
    if isinstance(kind, types.DecimalType):
        return column.cast("string").cast("binary")
    if isinstance(kind, types.FloatType | types.DoubleType):
        return functions.when(column == 0, functions.abs(column)).otherwise(column)
    if isinstance(kind, (types.IntegralType, types.BooleanType, *_MOMENTS)):
        return column
    raise TypeError(
        f"column {name!r} must hold one id a row, such as a number or text, "
        f"not {kind.simpleString()}"
    )
