"""What a layout gains for weights that a loop reads from memory in each round.

A product of few rows waits for memory, and the prefetcher follows only long runs of addresses. A
kernel reads several rows of a matrix side by side, so those of a few KB come at half the speed of
memory. The figures are from one core of a Zen 4.
"""

LEAST_STREAMED = 2**23
"""Bytes of weights in one round. Fewer stay near the core."""

PANEL = 32
"""Columns. The rows of so narrow a matrix are read as one run."""

LONG_ROW = 4096
"""Columns. Each row of so wide a matrix is a long run itself."""

BYTES_A_MICROSECOND = 10_000
ROWS_A_READ = 16
"""Multiplying so many rows takes as long as reading the weights."""
PANEL_CALLS = 8
"""Microseconds for the kernels that a product by panels takes beyond a plain one."""
LEAST_GAIN = 1.1


def panels_pay(size: int, uses: list[tuple[int, int]], onednn: bool) -> bool:
    """For so many bytes of weights, given the rows and the rounds of each product with them."""
    plain = panelled = 0.0
    for rows, rounds in uses:
        time = size / BYTES_A_MICROSECOND * (1 + rows / ROWS_A_READ)
        is_few = rows <= (ROWS_A_READ if onednn else 1)
        speed = 1.5 if is_few else 0.9 if onednn else 0.47
        plain += rounds * time
        panelled += rounds * (time / speed + PANEL_CALLS)
    return plain > LEAST_GAIN * panelled
