"""The fast path: counts that are Poisson once the history of a small promoter is known.

Where molecules are born one at a time, and then decay, convert and divide independently, only
those that live to be seen matter. Their number is a Poisson mixture, and its generating function
solves an equation with one unknown for each promoter state, whatever the size of the counts.
"""
