"""From a corpus's files to sentences, in three jobs.

1. Find the files of each split: `discovery` finds the splits, `split_files` the files within one, and
   `left_out` what neither took. They walk the tree of `containers`, in which an archive is a folder.
   `split_column` divides a file whose records name their splits.
2. Open a file as records: `records`, with `json_records`, `csv_rows` and `arrow`. Python objects pass through
   `in_memory`. `conll` and `brat` have lines in place of records.
3. Read a record's labels: `detection` chooses the format, and `parsing` calls that format's module. Labels
   that are character offsets pass through `marks`. `repeats` and `copies` add up the labels of one text.

`reader.read_sentences` does jobs 2 and 3 for one split, and `flaws` collects what they find wrong.
"""
