"""The grid's jobs, done with other tools.

A job takes the input's size, and finds its files in the working folder. Each runs in a process of
its own and pays for what it imports, so a library that only one job needs is imported inside it.
"""
