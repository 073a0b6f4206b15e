"""Files to labelled matrices, and back.

Reading: `content` gets the bytes, `grid` splits text into cells, `layout` and `field_layouts` find
the table among them, and `body` sorts its columns into labels, annotations and data. Workbooks join
that path as text; `h5ad`, `parquet` and `npy` have their own. Each gives a `table.Table`.
"""
