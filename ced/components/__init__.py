"""The interchangeable parts of a method. Each file declares one part's settings, needs and stored state.

Nothing here imports torch before it is used, so that dry runs and reports can read those declarations.
"""
