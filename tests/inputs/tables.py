"""One table, in every kind of container that has names for its columns."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


def _houses(n=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"area": rng.uniform(50, 150, n), "age": rng.integers(0, 80, n)})
    table["price"] = 3 * table["area"] - table["age"] + rng.normal(size=n)
    table["city"] = rng.choice(["Rome", "Oslo", "Bern"], n)
    return table.assign(w=rng.uniform(1, 3, n), cost=rng.uniform(1, 9, n))


HOUSES = _houses()
FEATURES = ["area", "age", "city"]

CONTAINERS = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "record batch": pa.RecordBatch.from_pandas,
    "query": lambda table: pl.from_pandas(table).lazy(),
    "dask": lambda table: dd.from_pandas(table, 3),
    "dict of lists": lambda table: table.to_dict("list"),
    "dict of arrays": lambda table: {name: table[name].to_numpy() for name in table},
    "dict of series": dict,
    "dict of polars": lambda table: pl.from_pandas(table).to_dict(),
    "records": lambda table: table.to_dict("records"),
    "structured": lambda table: table.to_records(index=False),
}
