"""Corpora: `readers` gives sentences, `splits` divides them, `loading` tabulates their candidate spans, and
`tasks` says what each task shows. Nothing here loads torch.
"""
