"""Fill new samples from a completed training matrix, each on its own.

`trained` can do so for any method, by running it again with the sample as one more column.
`shortcuts` and `regression` reach the same or a like result without that run.
"""
