"""A test of sampled counts against their expected distribution."""

from scipy.stats import chisquare

SAMPLE_COUNT = 5000


def is_goodness_of_fit(counts, weights):
    expected = [SAMPLE_COUNT * weight / sum(weights.values()) for weight in weights.values()]
    return (
        set(counts) == set(weights)
        and chisquare([counts[key] for key in weights], expected).pvalue > 0.01
    )
