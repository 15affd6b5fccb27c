# The shipped triple student, for `make student`.
min-valid: 0.9849486947059631   # the strict cut-off of the run that made data/triples.jsonl
