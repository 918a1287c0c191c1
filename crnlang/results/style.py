"""The look that every figure shares."""

from contextlib import AbstractContextManager

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A5195", "#8C6D31")
BLUE, RED = PALETTE[:2]
INK = "#222222"
GREY = "#8A8F98"
FONT_SIZE = 9  # Points.


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def paper_style() -> AbstractContextManager[None]:
    """Matplotlib's settings while a figure is built and saved. A `$` in a name stays text."""
    import matplotlib
    from cycler import cycler

    return matplotlib.rc_context(
        {
            "axes.edgecolor": INK,
            "axes.labelcolor": INK,
            "axes.linewidth": 0.7,
            "axes.prop_cycle": cycler(color=PALETTE),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": FONT_SIZE,
            "figure.dpi": 120,
            "font.size": FONT_SIZE,
            "legend.frameon": False,
            "lines.linewidth": 1.3,
            "pdf.fonttype": 42,
            "text.color": INK,
            "text.parse_math": False,
            "text.usetex": False,
            "xtick.labelsize": FONT_SIZE - 1,
            "ytick.labelsize": FONT_SIZE - 1,
        }
    )
